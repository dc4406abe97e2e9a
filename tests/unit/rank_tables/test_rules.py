import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.filter.rank_tables import rank_table_findings
from plugins.module_utils.facts import as_plain
from plugins.plugin_utils.rank_table.framework_rules import TableFile, check_file
from tests.support.tables import found, make_group_list, make_rank_list, make_table, pointers, put

VALID = {
    "1.0": make_table,
    "1.2": lambda: make_table(pods="ab"),
    "2.0": make_rank_list,
    "cloud": lambda: make_group_list(lab=False),
    "lab": lambda: make_group_list(lab=True),
}
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
NUMBER_LIKE = st.sampled_from(["0", "1", "-1", "64", "9" * 5000, "²", "10.0.0.1", "::1%", "\ud800", 10**400, 64])
JSON = st.recursive(
    SCALARS | NUMBER_LIKE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
OPTIONS = st.fixed_dictionaries(
    {
        "generation": st.sampled_from([None, "310p", "910a", "a2", "a3", "950"]),
        "framework": st.sampled_from([None, "mindie", "mindspore"]),
        "operator_retry": st.booleans(),
    }
)


@pytest.mark.parametrize("form", VALID)
def test_a_valid_table_has_no_finding(form):
    assert rank_table_findings(VALID[form]()) == []
    assert rank_table_findings(json.dumps(VALID[form]())) == []


@settings(max_examples=600)
@given(st.sampled_from(sorted(VALID)), OPTIONS, st.data())
def test_any_value_at_any_place_gives_findings_not_an_exception(form, options, data):
    table = VALID[form]()
    places = data.draw(st.lists(st.sampled_from(pointers(table)), min_size=1, max_size=3))
    for pointer in sorted(places, key=len, reverse=True):
        put(table, pointer, data.draw(JSON))
    for finding in rank_table_findings(table, **options):
        assert finding["message"] and finding["fix"] and len(finding["message"]) < 500


@pytest.mark.parametrize("form", VALID)
@pytest.mark.parametrize("value", [None, True, 1.5, [[]], {"a": {}}])
def test_a_wrong_type_is_an_error_wherever_hccl_reads(form, value):
    for pointer in pointers(VALID[form]()):
        if not pointer.endswith("container_ip"):
            assert ("error",) in found(put(VALID[form](), pointer, value), "severity"), pointer


@pytest.mark.parametrize("value", [None, 3, [], "", "hccl.json", b"\xff\x00", object(), {1: 2}])
def test_what_is_no_table_is_an_error(value):
    assert ("error",) in found(value, "severity")


def test_all_findings_come_at_once_with_place_line_and_code():
    table = make_table()
    put(table, "/status", "Completed")
    put(table, "/server_list/0/device/1/rank_id", 1)
    put(table, "/server_list/1/device/0/device_ip", "10.1.1.1")
    text = json.dumps(table, indent=2)
    assert sorted(found(text, "rule", "path", "line", "code", "host", "device")) == [
        ("duplicate-address", "/server_list/1/device/0/device_ip", 28, "EI0014", "10.0.0.2", 0),
        ("not-completed", "/status", 2, None, None, None),
        ("number-for-string", "/server_list/0/device/1/rank_id", 18, "EI0017", "10.0.0.1", 1),
    ]


@pytest.mark.parametrize(
    ("form", "pointer", "value", "rule"),
    [
        ("2.0", "/rank_count", 3, "wrong-count"),
        ("2.0", "/rank_list/1/rank_id", "1", "wrong-type"),
        ("2.0", "/rank_list/1/rank_id", 0, "duplicate-rank"),
        ("2.0", "/rank_list/1/device_id", 65, "out-of-range"),
        ("2.0", "/rank_list/1/local_id", 64, "missing-key"),
        ("2.0", "/rank_list/0/level_list/0/net_layer", 8, "out-of-range"),
        ("2.0", "/rank_list/0/level_list/0/rank_addr_list/0/addr_type", "ipv4", "bad-value"),
        ("2.0", "/rank_list/0/level_list/0/rank_addr_list/0/addr_type", "EID", "bad-address"),
        ("2.0", "/rank_list/1/level_list/0/rank_addr_list", [], "address-count"),
        ("cloud", "/group_count", "2", "wrong-count"),
        ("cloud", "/group_list/0/device_count", "3", "wrong-count"),
        ("cloud", "/group_list/0/group_name", ..., "missing-key"),
        ("cloud", "/group_list/0/instance_list/1/pod_name", "pod0", "duplicate-name"),
        ("cloud", "/group_list/0/instance_list/1/devices/0/device_id", "8", "out-of-range"),
        ("cloud", "/group_list/0/instance_list/1/devices/0/device_ip", ..., "missing-key"),
        ("lab", "/para_plane_nic_location", "host", "bad-value"),
        ("lab", "/group_list/0/server_num", "1", "wrong-count"),
        ("lab", "/group_list/0/instance_list/1/rank_id", "2", "rank-gap"),
    ],
)
def test_the_other_formats_have_their_own_rules(form, pointer, value, rule):
    assert found(put(VALID[form](), pointer, value), "severity", "rule") == [("error", rule)]


@pytest.mark.parametrize(
    ("table", "rule"),
    [
        (make_table(61, 1), "mindie-servers"),
        (make_table(1, 8), "mindie-servers"),
        (make_table(33, 16), "mindie-ranks"),
        (put(make_table(), "/server_list/1/device/1", ...), "mindie-uneven"),
        (put(make_table(), "/server_list/1/container_ip", ...), "mindie-key"),
        (put(make_table(), "/server_count", ...), "mindie-key"),
        (put(make_table(), "/server_list/1/server_id", "node2"), "mindie-server-id"),
        (put(make_table(), "/server_list", make_table()["server_list"][::-1]), "mindie-master"),
    ],
)
def test_mindies_rules_apply_only_to_mindie(table, rule):
    assert found(table, "rule", generation="a2") == []
    assert found(table, "severity", "rule", generation="A2", framework="MindIE") == [("error", rule)]


def test_mindie_takes_its_largest_table():
    assert (
        found(make_table(32, 16), "rule", framework="mindie")
        == found(make_table(60, 8), "rule", framework="mindie")
        == []
    )


def test_mindspore_wants_pod_ip():
    assert found(make_table(), "severity", "rule", framework="mindspore") == [("warning", "mindspore-pod-ip")] * 2


@pytest.mark.parametrize("options", [{"generation": "910b"}, {"framework": 3}, {"facts": "x"}, {"intra_roce": "maybe"}])
def test_a_bad_option_is_a_finding(options):
    assert found(make_table(), "severity", "rule", **options) == [("error", "bad-option")]


@pytest.mark.parametrize(
    ("file", "framework", "expected"),
    [
        (TableFile("/t.json", False, 9, 0o640, 5, 5), "mindie", []),
        (TableFile("/t.json", True, 9, 0o640, 5, None), "torch", [("error", "symlink")]),
        (TableFile("/t.json", False, 9, 0o644, 5, None), "torch", []),
        (TableFile("/t.json", False, 9, 0o644, 0, 5), "mindie", [("error", "file-mode"), ("error", "file-owner")]),
        (TableFile("/my tables/t.json", False, 9, 0o600, 5, None), "mindie", [("warning", "mindie-path")]),
        (TableFile("/t.json", False, 11 << 20, 0o600, 5, None), "mindie", [("error", "too-large")]),
    ],
)
def test_file_rules_follow_the_framework(file, framework, expected):
    assert [(finding.severity, finding.rule) for finding in check_file(file, framework)] == expected


@pytest.mark.parametrize(
    ("pointer", "value", "expected"),
    [
        ("/server_list/1/device/2/device_ip", "10.20.9.9", ("address-differs", "node2", 2)),
        ("/server_list/0/device/3/super_device_id", "8716291", ("sdid-differs", "node1", 3)),
        ("/server_list/0/device/3/device_id", "5", ("no-such-npu", "node1", 5)),
        (
            "/super_pod_list",
            [{"super_pod_id": "0", "server_list": [{"server_id": "10.0.0.11"}, {"server_id": "10.0.0.12"}]}],
            ("pod-differs", "node2", None),
        ),
    ],
)
def test_a_table_is_held_against_the_hardware(cluster, pointer, value, expected):
    made = cluster(*({"hardware": "a3", "super_pod": n, "server_index": n, "visible": [0, 1, 2, 3]} for n in (0, 1)))
    facts = {name: as_plain(made.facts(name)) for name in ("node1", "node2")}
    table = made.plan().table()
    assert found(table, "rule", facts=facts) == []
    findings = found(put(table, pointer, value), "severity", "rule", "host", "device", facts=facts)
    assert [one[1:] for one in findings if one[0] == "error"] == [expected]
