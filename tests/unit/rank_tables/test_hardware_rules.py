"""A table against the facts of its servers."""

import copy

import pytest

from plugins.module_utils.errors import FAILED, NOT_SET
from plugins.module_utils.facts import as_plain
from tests.support.clusters import Cluster
from tests.support.tables import found, put

ONE_POD = [{"super_pod_id": "0", "server_list": [{"server_id": "10.0.0.11"}, {"server_id": "10.0.0.12"}]}]


@pytest.fixture(scope="module")
def discovered(tmp_path_factory):
    """Two A3 servers, each in its own super pod: their table and their facts."""
    servers = [{"hardware": "a3", "super_pod": n, "server_index": n, "visible": [0, 1, 2, 3]} for n in (0, 1)]
    made = Cluster(tmp_path_factory.mktemp("hardware"), servers, {})
    return made.plan().table(), {name: as_plain(made.facts(name)) for name in ("node1", "node2")}


@pytest.fixture
def table(discovered):
    return copy.deepcopy(discovered[0])


@pytest.fixture
def facts(discovered):
    return copy.deepcopy(discovered[1])


def unknown(fact, cause):
    return [{"fact": fact, "devices": [], "cause": cause, "reason": "a reason", "fix": "A fix."}]


def test_the_table_of_these_servers_has_no_finding(table, facts):
    assert found(table, "rule", facts=facts) == []


@pytest.mark.parametrize(
    ("pointer", "value", "expected"),
    [
        ("/server_list/1/device/2/device_ip", "10.20.9.9", ("address-differs", "node2", 2)),
        ("/server_list/0/device/3/super_device_id", "8716291", ("sdid-differs", "node1", 3)),
        ("/server_list/0/device/3/device_id", "5", ("no-such-npu", "node1", 5)),
        ("/super_pod_list", ONE_POD, ("pod-differs", "node2", None)),
    ],
)
def test_a_table_that_differs_from_the_hardware_is_an_error(table, facts, pointer, value, expected):
    findings = found(put(table, pointer, value), "severity", "rule", "host", "device", facts=facts)
    assert [one[1:] for one in findings if one[0] == "error"] == [expected]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/devices/1/health": "Critical"}, [("error", "npu-health", 1)]),
        ({"/generation": "a2"}, [("error", "mixed-generations", None)]),
        ({"/host_ip": "10.0.0.99"}, [("warning", "host-address-differs", None)] * 2),
        ({"/unknown": unknown("devices", FAILED)}, [("warning", "not-compared", None)]),
        ({"/devices/1/ip": None, "/unknown": unknown("ip", FAILED)}, [("warning", "not-compared", 1)]),
        ({"/devices/1/ip": None, "/unknown": unknown("ip", NOT_SET)}, [("error", "address-differs", 1)]),
        ({"/super_pod_id": None, "/unknown": unknown("super_device_id", NOT_SET)}, [("warning", "pod-differs", None)]),
    ],
)
def test_a_change_of_the_hardware_is_reported_for_its_server(table, facts, changes, expected):
    for pointer, value in changes.items():
        put(facts["node2"], pointer, value)
    assert found(table, "severity", "rule", "device", facts=facts) == expected
    assert set(found(table, "host", facts=facts)) == {("node2",)}


def test_a_server_without_facts_is_reported_only_if_other_facts_are_unused(table, facts):
    del facts["node2"]
    assert found(table, "rule", facts=facts) == []
    facts["node3"] = {"format": 1, "host_ip": "10.0.0.13"}
    assert found(table, "severity", "rule", "host", facts=facts) == [("warning", "no-facts", "10.0.0.12")]
