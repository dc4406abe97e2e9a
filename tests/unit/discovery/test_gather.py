"""Discovery against the simulator's tools."""

import threading
import time
from pathlib import Path

import pytest

from benchmarks.facts import facts_of
from plugins.module_utils import host as host_module
from plugins.module_utils.discovery import gather
from plugins.module_utils.errors import AscendError
from plugins.module_utils.facts import Device, as_plain
from plugins.module_utils.host import Host
from plugins.module_utils.tools import failures
from plugins.plugin_utils.cluster import Server
from plugins.plugin_utils.stored_facts import read_facts
from tests.support.plans import plan

VARIABLES = {"ascend_config_dir": "/etc"}
ADDRESS_CALL = "hccn_tool -i 3 -ip -g"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(host_module, "time", type("Clock", (), {"sleep": slept.append, "monotonic": time.monotonic}))
    return slept


def ids(facts):
    return [(one.physical_id, one.logic_id, one.card_id, one.chip_id) for one in facts.devices]


@pytest.mark.parametrize(
    ("hardware", "generation", "count", "last", "has_ip"),
    [
        ("310", "310", 4, (3, 3, 215, 3), False),
        ("310b", "310b", 1, (0, 0, 0, 0), False),
        ("310p", "310p", 2, (1, 1, 2, 0), False),
        ("duo", "310p", 8, (7, 7, 2304, 1), False),
        ("910a", "910a", 8, (7, 7, 7, 0), True),
        ("a2", "a2", 8, (7, 7, 7, 0), True),
        ("a2_16", "a2", 16, (15, 15, 15, 0), True),
        ("a3", "a3", 16, (15, 15, 7, 1), True),
        ("950", "950", 8, (7, 7, 7, 0), False),
    ],
)
def test_each_kind_of_hardware_is_read_without_a_failure(cluster, hardware, generation, count, last, has_ip):
    made = cluster({"hardware": hardware})
    facts = made.facts()
    assert (facts.generation, len(facts.devices), ids(facts)[-1], failures(facts)) == (generation, count, last, [])
    assert all(bool(device.ip) == has_ip for device in facts.devices)
    assert any(call.startswith("hccn_tool") for call in made.calls()) == has_ip


def test_an_a3_in_a_pod_gives_every_fact(cluster):
    process = {"pid": 4242, "name": "python", "memory_mb": 1000}
    facts = as_plain(
        cluster({"hardware": "a3", "super_pod": 5, "server_index": 4, "processes": {11: [process]}}).facts()
    )
    assert facts["devices"][11] == {
        "physical_id": 11,
        "logic_id": 11,
        "card_id": 5,
        "chip_id": 1,
        "name": "Ascend910",
        "bus_id": "0000:8b:00.0",
        "numa_node": None,
        "health": "OK",
        "memory_total_mb": 65536,
        "memory_used_mb": 4133,
        "ip": "10.20.1.12",
        "vnic_ip": "192.4.3.188",
        "super_device_id": 18153483,
        "processes": [{**process, "container_pid": None}],
    }
    versions = [facts[f"{part}_version"] for part in ("driver", "firmware", "cann")]
    assert versions == ["25.2.0", "7.1.0.11.220", "8.2.RC1"]
    assert [facts[key] for key in ("format", "host_ip", "host_interface", "super_pod_id")] == [
        1,
        "10.0.0.11",
        "eth0",
        5,
    ]
    assert facts["numa_nodes"][1] == {"id": 1, "cpus": "80-159", "distances": [16, 10, 32, 32]}
    assert facts["links"]["matrix"][10][9:13] == ["HCCS_SW", "X", "SIO", "HCCS_SW"]
    assert [(one["fact"], one["cause"], len(one["devices"])) for one in facts["unknown"]] == [
        ("numa_node", "not_set", 16)
    ]


def test_numa_nodes_follow_the_bus_not_the_npu_order(cluster):
    assert [device.numa_node for device in cluster({"hardware": "a2"}).facts().devices] == [6, 0, 6, 0, 4, 2, 4, 2]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"hardware": "a2", "visible": [3, 5]}, [(3, 0, 3, 0), (5, 1, 5, 0)]),
        ({"hardware": "a3", "visible": [12, 13]}, [(12, 0, 6, 0), (13, 1, 6, 1)]),
        ({"hardware": "duo", "visible": [5]}, [(5, 0, 2048, 1)]),
    ],
)
def test_a_container_keeps_the_hosts_physical_ids(cluster, entry, expected):
    assert ids(cluster(entry).facts()) == expected


def test_a_dead_card_is_counted_and_leaves_a_gap(cluster):
    facts = cluster({"hardware": "a3", "dead_cards": [1]}).facts()
    assert (facts.dead_cards, len(facts.devices), ids(facts)[2]) == (1, 14, (4, 2, 2, 0))


def test_a_driver_without_phyid_remap_gets_ids_only_if_they_match_the_nodes(cluster):
    refusals = [
        {"call": f"npu-smi info -t phyid-remap -p {n}", "text": "Error parameter of -t", "status": 215}
        for n in (3, 5, 6)
    ]
    made = cluster({"hardware": "a2", "visible": [3, 5], "replies": refusals})
    assert [device.physical_id for device in made.facts().devices] == [3, 5]
    (made.root() / "dev/davinci5").rename(made.root() / "dev/davinci6")
    assert [device.physical_id for device in made.facts().devices] == [None, None]


def test_ipv6_addresses_are_whole(cluster):
    facts = cluster({"hardware": "a2", "npu_network": "ipv6", "host_ip": "fd00::11"}).facts()
    assert (facts.host_ip, facts.devices[7].ip) == ("fd00::11", "fd20::1:8")


def test_a_host_without_npus_has_empty_facts(cluster):
    facts = cluster({"hardware": "none"}).facts()
    assert (facts.generation, facts.devices, facts.unknown, facts.host_ip) == (None, (), (), "10.0.0.11")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"missing_tools": ["npu-smi"]}, "npu-smi is not in"),
        (
            {"replies": [{"call": "npu-smi", "text": "dcmi module initialize failed. ret is -8005", "status": 187}]},
            "-8005",
        ),
    ],
)
def test_npus_without_a_working_tool_give_the_cause(cluster, fault, cause):
    facts = cluster({"hardware": "a2", **fault}).facts()
    assert (facts.generation, facts.devices) == ("a2", tuple(Device(n) for n in range(8)))
    assert cause in facts.why("devices").reason


def test_subsets_decide_the_calls(cluster):
    made = cluster({"hardware": "a3", "super_pod": 0})
    facts = made.facts(subsets=["devices"])
    assert sorted(call for call in made.calls() if not call.startswith("ip ")) == ["npu-smi info", "npu-smi info -m"]
    assert (facts.subsets, facts.devices[0].ip, facts.links, facts.cann_version) == (("devices",), None, None, None)


@pytest.mark.parametrize("reply", [{"text": "hccn_tool is busy, please try again.", "status": 11}, {"text": ""}])
def test_a_transient_failure_is_retried_with_growing_pauses(cluster, pauses, reply):
    made = cluster({"hardware": "a2", "visible": [3, 4], "replies": [{"call": ADDRESS_CALL, "times": 3, **reply}]})
    assert made.facts().devices[0].ip == "10.20.1.4"
    assert (made.calls().count(ADDRESS_CALL), pauses) == (4, [0.2, 0.5, 1.0])


def test_retries_end(cluster):
    made = cluster(
        {
            "hardware": "a2",
            "visible": [3, 4],
            "replies": [{"call": ADDRESS_CALL, "text": "hccn_tool is busy", "status": 11}],
        }
    )
    assert "5 attempts" in made.facts().why("ip", 3).reason
    assert made.calls().count(ADDRESS_CALL) == 5 + 1


@pytest.mark.parametrize("status", [0, 1])
def test_a_lasting_failure_is_asked_once_more_and_never_becomes_a_value(cluster, status):
    made = cluster(
        {
            "hardware": "a2",
            "visible": [3, 4],
            "replies": [{"call": ADDRESS_CALL, "text": "Error: failed!", "status": status}],
        }
    )
    facts = made.facts()
    assert (facts.devices[0].ip, facts.devices[1].ip, made.calls().count(ADDRESS_CALL)) == (None, "10.20.1.5", 2)
    assert "Error: failed!" in facts.why("ip", 3).reason


def test_what_fails_beside_other_calls_is_asked_again_alone(cluster):
    made = cluster({"hardware": "a2", "visible": [0, 1, 2], "one_call_at_a_time": True, "delay": 0.02})
    facts = made.facts()
    assert ([device.ip for device in facts.devices], failures(facts)) == (["10.20.1.1", "10.20.1.2", "10.20.1.3"], [])
    assert len(made.calls()) > len(set(made.calls()))


def test_a_hung_tool_is_killed(cluster):
    made = cluster({"hardware": "a2", "visible": [3, 4], "replies": [{"call": ADDRESS_CALL, "hang": True}]})
    facts = made.facts(timeout=1.5)
    assert "did not answer in 1.5 s" in facts.why("ip", 3).reason
    (pid,) = (made.root() / "usr/local/simulator/hung.pids").read_text().split()
    assert not Path("/proc", pid).exists()


def test_all_devices_are_asked_at_once(cluster):
    together = threading.Barrier(16, timeout=30)

    class Waiting(Host):
        def run(self, argv):
            if "-ip" in argv:
                together.wait()
            return super().run(argv)

    facts = gather(Waiting(str(cluster({"hardware": "a3"}).root())), ["network"])
    assert all(device.ip for device in facts.devices)


def test_kubernetes_variables_count_only_inside_a_pod(cluster):
    made = cluster({"hardware": "310b"})
    in_pod = made.facts(HOST_IP="10.7.0.1", POD_IP="10.244.0.9")
    assert (in_pod.host_ip, in_pod.container_ip) == ("10.7.0.1", "10.244.0.9")
    assert made.facts(HOST_IP="10.7.0.1").host_ip == "10.0.0.11"
    assert made.facts(host_ip="10.8.0.1", HOST_IP="10.7.0.1", POD_IP="10.244.0.9").host_ip == "10.8.0.1"


def test_an_absolute_link_stays_under_the_root(cluster):
    made = cluster({"hardware": "a2"})
    (made.root() / "usr/local/Ascend/driver").rename(made.root() / "usr/local/driver-24")
    (made.root() / "usr/local/Ascend/driver").symlink_to("/usr/local/driver-24")
    assert made.facts().driver_version == "24.1.rc3"


@pytest.mark.parametrize(
    ("options", "variable"), [({"host_ip": "node1"}, "ascend_host_ip"), ({"timeout": 0}, "timeout")]
)
def test_a_bad_option_names_its_variable(cluster, options, variable):
    with pytest.raises(AscendError, match=variable):
        cluster({"hardware": "310b"}).facts(**options)


@pytest.mark.parametrize("entry", [{"hardware": "a2"}, {"hardware": "910a"}, {"hardware": "a3", "super_pod": 3}])
def test_the_benchmarks_facts_are_those_of_discovery(cluster, entry):
    made = cluster(entry)
    discovered = read_facts(as_plain(made.facts(subsets=["network", "super_pod"])))
    expected = facts_of(made.described.servers[0])
    assert (
        plan({"a": Server("a", discovered, variables=VARIABLES)}).table()
        == plan({"a": Server("a", expected, variables=VARIABLES)}).table()
    )
