"""What YAML, INI files, `-e key=value` and a Chinese keyboard make of the same setting."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.facts import servers_of
from plugins.filter.memory import memory_pools
from plugins.module_utils.errors import AscendError
from plugins.module_utils.hccn_tool import parse_conf, saved_setting
from plugins.module_utils.lists import words
from plugins.module_utils.network.desired import as_settings
from plugins.plugin_utils.network.declaration import read_network
from plugins.plugin_utils.options import evaluated, read_setting
from tests.support.plans import plan

SAME = [
    ("devices", (0, 1, 2, 3), ["0-3", "0 - 3", "0, 1, 2, 3", "0 1 2 3", "0,1,2,3,", "['0-1', 2, 3]", "0\u30011-3"]),
    ("devices", (0, 1, 2, 3), ["\uff3b0\uff0c1\uff0c2\uff0c3\uff3d", "\uff10\uff0d\uff13", "0-3\r\n"]),
    ("devices", (3,), [3, "3", [3], "[3]", "03"]),
    ("devices", None, ["all", " ALL ", ["all"]]),
    ("devices", {"a": (0, 1)}, [{"a": "0-1"}, "{a: 0-1}", "{'a': [0, 1]}", '{"a":[0,1]}']),
    ("reserved_cpus", (0, 1, 96), ["0-1,96", [0, 1, 96], "0-1\uff0c96"]),
    ("framework", "mindie", ["MindIE", "MINDIE ", "Mind\uff29\uff25"]),
    ("state", "absent", ["Absent"]),
    ("device_addresses", "vnic", ["vNIC"]),
    ("table_version", "1.0", ["1.0", 1.0, 1]),
    ("table_version", "auto", ["Auto"]),
    ("device_port", 17000, [17000, "17000", "\uff11\uff17000"]),
    ("cpu_ratio", 0.5, [0.5, "0.5", ".5"]),
    ("numa_config", True, [True, 1, "1", "True", "YES", "on", "y"]),
    ("numa_config", False, [False, 0, "0", "false", "No", "off", "n"]),
    ("host_tuning", True, ["yes", 1]),
    ("host_tuning", "absent", ["ABSENT"]),
    ("owner", "1001", [1001, "1001"]),
    ("env", (("A", 400),), [{"A": 400}, "{A: 400}", "{'A': 400}", ' {"A":400}']),
]


@pytest.mark.parametrize(("key", "expected", "spellings"), SAME)
def test_every_spelling_of_a_setting_has_one_meaning(key, expected, spellings):
    assert [read_setting(key, one, key) for one in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("devices", one) for one in ("0..3", "0:3", "0,-3", [0, -3], [0, None], 1.5, ",", "[]", "all,1")),
        *(("cpu_ratio", one) for one in ("0,5", "50%", "nan", True)),
        ("mode", 640),
        ("numa_config", "maybe"),
        ("numa_config", [True]),
        ("env", "A=1"),
    ],
)
def test_an_unclear_spelling_gets_a_message_that_names_the_variable(key, value):
    with pytest.raises(AscendError, match=f"^ascend_{key}"):
        read_setting(key, value, f"ascend_{key}")


SCALARS = st.integers() | st.booleans() | st.text("ab1 :,训", max_size=4)


@given(st.dictionaries(st.text("ab训", min_size=1), SCALARS | st.lists(SCALARS, max_size=3), max_size=3))
def test_a_mapping_in_text_may_be_json_python_or_yaml(value):
    for text in (json.dumps(value), repr(value), yaml.safe_dump(value, default_flow_style=True, allow_unicode=True)):
        assert evaluated(text, "") == value


@pytest.mark.parametrize("hosts", ["node2\uff0cnode1", "[node2, node1]", "['node2','node1']", "node2\u3001node1"])
def test_hosts_in_text_keep_their_order(hosts):
    servers = servers_of([{"hardware": "a2", "count": 3}], ascend_jobs={"j": {"hosts": hosts}})
    assert plan(servers).server_ids("j") == ["10.0.0.12", "10.0.0.11"]


@pytest.mark.parametrize("text", ["[ascend, !!null node2]", "[ascend, &rack1 ]"])
def test_yaml_swallows_no_host_pattern(text):
    assert evaluated(text, "") == text


@pytest.mark.parametrize("value", [["a", "b-c"], "a,b-c", " a\uff0c b-c ", "[a, b-c]", ['["a"', ' "b-c"]']])
def test_names_are_a_list_or_text(value):
    """The last is what Ansible's type `list` makes of JSON text."""
    assert words(value) == ["a", "b-c"]


def test_a_network_may_be_text_throughout():
    in_yaml = {"subnet": ["10.1.0.0/16", "10.2.0.0/16"], "gateway": "10.1.0.1", "netdetect": "gateway", "tls": False}
    as_text = "{subnet: '10.1.0.0/16\uff0c10.2.0.0/16', gateway: [10.1.0.1], netdetect: Gateway, tls: 'No'}"
    network = read_network({"ascend_network": as_text, "ascend_npu_addresses": "[10.1.0.5, 10.2.0.5]"})
    assert network == read_network({"ascend_network": in_yaml, "ascend_npu_addresses": {0: "10.1.0.5", 1: "10.2.0.5"}})


@pytest.mark.parametrize("addresses", ["10.1.0.5,,10.1.0.7", ",10.1.0.6", ["10.1.0.5", None, "10.1.0.7"], ["", "::6"]])
def test_an_empty_item_moves_no_address_to_another_npu(addresses):
    with pytest.raises(AscendError, match=r"^ascend_npu_addresses .* has an empty item"):
        read_network({"ascend_npu_addresses": addresses})


@pytest.mark.parametrize("pfc", [[0, 0, 0, 0, 1, 0, 0, 0], "[0,0,0,0,1,0,0,0]", "0 0 0 0 1 0 0 0"])
def test_pfc_is_a_list_or_text(pfc):
    assert as_settings({"pfc": pfc}, "a2", False) == {"pfc": "0,0,0,0,1,0,0,0"}


@pytest.mark.parametrize("pools", ["8GiB\uff1a2MiB\uff0c2GiB", "[{size: 8GiB, alloc_limit: 2MiB}, 2GiB]"])
def test_pools_may_be_typed_either_way(pools):
    assert memory_pools(pools)["option"] == "8589934592:2097152,2147483648"


def test_blanks_at_the_ends_of_hccn_confs_lines_change_nothing():
    conf = parse_conf("address_0=10.1.0.1 \r\nnetmask_0=255.255.0.0\t\r\nmtu_0=9000 ")
    assert [saved_setting(conf, 0, name) for name in ("address", "mtu")] == ["10.1.0.1/16", "9000"]
