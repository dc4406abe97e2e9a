import copy
import json

import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import given
from hypothesis import strategies as st

from plugins.filter.rank_tables import merge_rank_tables
from tests.support.tables import make_group_list, make_table, put


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(1, 16), st.booleans())
def test_merging_the_parts_gives_the_whole(sizes, devices, as_text):
    parts = [make_table(size, devices, first=1 + sum(sizes[:n])) for n, size in enumerate(sizes)]
    before = copy.deepcopy(parts)
    assert merge_rank_tables(list(map(json.dumps, parts)) if as_text else parts) == make_table(sum(sizes), devices)
    assert parts == before


def test_pods_are_kept_and_brought_together():
    merged = merge_rank_tables([make_table(1, pods=pod, first=n) for n, pod in enumerate("aba", 1)])
    assert [server["server_id"] for server in merged["server_list"]] == ["10.0.0.1", "10.0.0.3", "10.0.0.2"]
    assert merged["server_list"][1]["device"][1] == {
        "device_id": "1",
        "device_ip": "10.1.3.2",
        "rank_id": "3",
        "super_device_id": "12648449",
    }
    assert [(pod["super_pod_id"], len(pod["server_list"])) for pod in merged["super_pod_list"]] == [("a", 2), ("b", 1)]


def test_pod_data_under_version_1_0_becomes_1_2():
    parts = [put(make_table(1, pods="a", first=n), "/version", "1.0") for n in (1, 2)]
    assert merge_rank_tables(parts) == make_table(2, pods="aa")


def second(pointer, value, **options):
    return [make_table(1, **options), put(make_table(1, first=2, **options), pointer, value)]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([make_table(1), make_table(1)], "server_id '10.0.0.1' is also at"),
        (second("/server_list/0/device/0/device_ip", "10.1.1.2"), "'10.1.1.2' is also at"),
        (second("/server_list/0/device/0/super_device_id", "4194304", pods="a"), "SDID 4194304"),
        (second("/server_list/0/server_id", "127.0.0.1"), "no other server can reach"),
        (second("/status", "initializing"), "Table 2 is not valid"),
        ([make_table(1, pods="a"), make_table(1, first=2)], "Table 2 has no super_pod_list"),
        ([make_group_list(lab=False)], "format group_list"),
        ([make_table(1), "{"], "Table 2"),
        ([{**make_table(1, first=n), "site": n} for n in (1, 2)], "disagree on 'site'"),
        ([], "no table"),
        (make_table(), "a list of tables"),
    ],
)
def test_a_collision_or_bad_input_is_refused_with_its_cause(tables, cause):
    with pytest.raises(AnsibleFilterError, match=cause):
        merge_rank_tables(tables)
