import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import hccn_tool, npu_smi
from plugins.module_utils.errors import UnreadableError
from plugins.module_utils.host import Reply
from plugins.module_utils.host_address import choose, parse_addresses, parse_default_routes, parse_proc
from plugins.module_utils.lists import format_ids, parse_ids
from simulator.description import read_cluster
from simulator.npu_smi import replies

PARSERS = {
    "info": npu_smi.parse_overview,
    "info -m": npu_smi.parse_map,
    "info -t topo": npu_smi.parse_topology,
    "info -t phyid-remap -p 0": npu_smi.parse_remap,
    "info -t spod-info -i 0 -c 0": npu_smi.parse_pod_place,
}


def simulated(**entry):
    return replies(read_cluster({"servers": [entry]}).servers[0])


BUSY = {"processes": {0: [{"pid": 7, "name": "python", "memory_mb": 9}]}}
OUTPUTS = [
    (text, PARSERS[call])
    for hardware in ("310b", "a2", "a3", "950")
    for call, (_status, text) in simulated(hardware=hardware, visible=[0, 1], **BUSY).items()
    if call in PARSERS
]


@given(st.sampled_from(OUTPUTS), st.data())
def test_damaged_output_gives_a_value_or_a_reason(output, data):
    text, parse = output
    for _cut in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(text)))
        rubbish = data.draw(st.text("|\n -/0179²NPU:", max_size=5))
        text = text[:start] + rubbish + text[start + data.draw(st.integers(0, 400)) :]
    try:
        parsed = npu_smi.interpret(Reply("npu-smi info", 0, text), parse)
    except UnreadableError as error:
        assert "npu-smi info" in error.reason
    else:
        assert parsed is not None or parse is npu_smi.parse_pod_place


@given(st.text("ab|/ 1", min_size=1, max_size=15).filter(str.strip), st.integers(1, 4_000_000), st.integers(0, 60000))
def test_any_process_name_comes_back(name, pid, memory):
    text = simulated(hardware="a3", processes={3: [{"pid": pid, "name": name, "memory_mb": memory}]})["info"][1]
    (process,) = npu_smi.parse_overview(text).processes[1, 1]
    assert (process.pid, process.name, process.memory_mb) == (pid, name.strip(), memory)


def test_pid_in_a_container_is_kept_apart():
    chips = simulated(hardware="310b")["info"][1]
    table = (
        "\n| NPU  Chip | Process id | Process name | Process memory(MB) | Process id in container |"
        "\n| 0    0    | 9001       | python       | 120                | 17                      |"
        "\n| 0    0    | 9002       | python       | 130                | NA                      |"
    )
    processes = npu_smi.parse_overview(chips + table).processes[0, 0]
    assert [(one.pid, one.memory_mb, one.container_pid) for one in processes] == [(9001, 120, 17), (9002, 130, None)]


@given(st.ip_addresses().filter(lambda ip: not ip.is_unspecified))
def test_any_address_comes_back_whole(ip):
    assert ipaddress.ip_address(hccn_tool.read_address(Reply("", 0, f"k:{ip.exploded}\nmask:1\n"), "k")) == ip


@given(st.sets(st.integers(0, 700)))
def test_id_ranges_round_trip(ids):
    assert parse_ids(format_ids(ids), 700) == sorted(ids)


ADDRESSES = """1: lo    inet 127.0.0.1/8 scope host lo\\       valid_lft forever preferred_lft forever
2: docker0    inet 172.17.0.1/16 brd 172.17.255.255 scope global docker0\\       valid_lft forever
3: bond0    inet 10.9.0.5/24 brd 10.9.0.255 scope global bond0\\       valid_lft forever
3: bond0    inet 10.0.0.5/24 brd 10.0.0.255 scope global bond0\\       valid_lft forever
3: bond0    inet 10.0.0.99/24 scope global secondary bond0\\       valid_lft forever
"""


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        ("default via 10.0.0.1 dev bond0 proto static", "10.0.0.5"),
        ("default via 10.0.0.1 dev bond0 src 10.0.0.99", "10.0.0.99"),
        ("default via 172.17.0.9 dev docker0 metric 600\ndefault via 10.9.0.1 dev bond0 metric 100", "10.9.0.5"),
        ("default via 172.17.0.9 dev docker0 linkdown\ndefault via 10.0.0.1 dev bond0 metric 9", "10.0.0.5"),
    ],
)
def test_host_address_is_the_one_on_the_default_route(routes, expected):
    parsed = parse_addresses(ADDRESSES), parse_default_routes(routes)
    assert choose(*parsed, ordered=True).ip == expected


def test_without_a_default_route_no_address_is_guessed():
    with pytest.raises(UnreadableError, match=r"no default route .*172\.17\.0\.1 on docker0"):
        choose(parse_addresses(ADDRESSES), [], ordered=True)


def test_proc_serves_where_ip_is_missing():
    route = (
        "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
        "eth0\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\n"
        "eth0\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\n"
    )
    trie = "  |-- 10.0.0.7\n     /32 host LOCAL\n  |-- 10.0.0.255\n     /32 link BROADCAST\n"
    chosen = choose(*parse_proc(route, trie), ordered=False)
    assert (chosen.ip, chosen.interface) == ("10.0.0.7", "eth0")
