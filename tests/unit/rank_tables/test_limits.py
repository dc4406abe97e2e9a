"""Tables that are too large, and findings that are too many."""

import json

import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import given
from hypothesis import strategies as st

from plugins.filter.rank_tables import merge_rank_tables
from plugins.module_utils import table_limits
from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.table_file import read_table_file
from plugins.plugin_utils.ansible_api.tables import document_of
from plugins.plugin_utils.options import count_values
from plugins.plugin_utils.rank_table import text, validate
from plugins.plugin_utils.rank_table.repair import load_part
from tests.support.tables import found, make_rank_list, make_table, put

PORTS = "/rank_list/0/level_list/0/rank_addr_list/0/ports"


@pytest.mark.parametrize(("item", "limit"), [("{},", "1,800,000 objects and lists"), ("0,0,0,0,", "6,000,000 values")])
def test_every_way_in_refuses_too_many_values_without_parsing_them(tmp_path, item, limit):
    # It is not JSON, so a parser would give another error.
    content = "[" + item * 1_800_000
    (tmp_path / "t.json").write_text(content)
    assert found(content, "rule") == [("too-large",)]
    with pytest.raises(AnsibleFilterError, match=limit):
        merge_rank_tables([content])
    file = read_table_file(Host(), str(tmp_path / "t.json"), None)
    assert file["content"] is None
    with pytest.raises(AscendError, match=limit):
        load_part(document_of(file), "t.json")


def test_yaml_aliases_are_not_expanded_past_the_limit():
    block = [[0] * 1_000_000] * 1000
    assert found(put(make_table(), "/extra", [block] * 1000), "rule") == [("too-large",)]


def test_the_limits_hold_for_the_sum_of_merged_tables(monkeypatch):
    monkeypatch.setattr(table_limits, "MAX_CONTAINERS", 15)
    assert merge_rank_tables([make_table()])["server_count"] == "2"
    with pytest.raises(AnsibleFilterError, match="The merged table is refused"):
        merge_rank_tables([make_table(), make_table(first=3)])


def test_the_limits_leave_room_for_ten_thousand_servers_with_every_key():
    table = make_table(100, 16, pods=["0"] * 100, first=100)
    for server in table["server_list"]:
        server.update(host_ip="110.100.100.100", pod_ip="110.100.100.100")
        for device in server["device"]:
            device.update(dict.fromkeys(("device_port", "host_port", "backup_device_port", "rank_id"), "159999"))
            device.update(dict.fromkeys(("device_ip", "backup_device_ip"), "129.100.100.100"))
    data = json.dumps(table, indent=4).replace("\n", "\r\n").encode()
    values, containers = table_limits.count_in_json(data)
    assert table_limits.count_problem(100 * values, 100 * containers) is None
    assert 100 * len(data) < table_limits.READ_MAX_BYTES


@given(
    st.recursive(
        st.none() | st.text(",[{a"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("a,"), inner),
        max_leaves=10,
    )
)
def test_the_count_in_a_text_is_never_too_low(value):
    in_text, parsed = table_limits.count_in_json(json.dumps(value).encode()), count_values(value, 10**6)
    assert (in_text[0] >= parsed[0], in_text[1] >= parsed[1]) == (True, True)


def test_repeats_are_counted_and_other_rules_are_still_shown():
    findings = found(put(make_rank_list(1), PORTS, [""] * 250), "rule", "count")
    assert findings == [("too-many", None), *[("bad-length", None)] * 100, ("bad-length", 150)]


def test_repeated_syntax_errors_are_counted():
    findings = found("// note\n" * 130 + json.dumps(make_table()), "rule", "count")
    assert findings == [*[("comment", None)] * 100, ("comment", 30)]


def test_errors_stop_the_check_and_warnings_do_not(monkeypatch):
    monkeypatch.setattr(validate, "_MOST_ERRORS_OF_RULE", 5)
    assert found(put(make_rank_list(1), PORTS, [""] * 6), "rule") == [*[("bad-length",)] * 5, ("too-many-findings",)]
    assert found(make_table(6), "severity", framework="mindspore") == [("warning",)] * 6


@pytest.mark.parametrize(("module", "step"), [(text, "_parse"), (validate, "read_server_list")])
def test_a_lack_of_memory_is_a_finding(monkeypatch, module, step):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(module, step, fail)
    assert found(json.dumps(make_table()), "severity", "rule") == [("error", "too-large")]
