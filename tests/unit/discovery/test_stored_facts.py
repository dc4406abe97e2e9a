"""Facts that come back from a fact cache or from a user."""

import copy
import re
from dataclasses import replace

import pytest

from plugins.module_utils.errors import AscendError
from plugins.module_utils.facts import Cpus, Device, Facts, Links, NumaNode, PciNpu, Process, Unknown, as_plain
from plugins.plugin_utils.stored_facts import read_facts, read_named_facts
from tests.support.tables import pointers, put

ONE = {"format": 1, "host_ip": "10.0.0.1"}
OTHER = {"format": 1, "host_ip": "10.0.0.2"}
PROCESS = Process(4242, "python3", 512, 7)
NPU = Device(
    3, 0, 1, 1, "Ascend910", "0000:9d:00.0", 2, "OK", 65536, 3400, "10.1.0.4", "192.0.3.196", 327683, (PROCESS,)
)
COMPLETE = Facts(
    subsets=("devices", "numa"),
    generation="a3",
    host_ip="10.0.0.1",
    host_interface="eth0",
    container_ip="10.244.0.5",
    driver_version="25.2.0",
    firmware_version="7.7.0.6.236",
    cann_version="8.2.RC1",
    super_pod_id=5,
    dead_cards=0,
    devices=(NPU, replace(NPU, physical_id=4)),
    numa_nodes=(NumaNode(2, "0-7", (10, 20)),),
    cpus=Cpus("aarch64", "0-7", ("0-1",), ("0-3", "4-7")),
    pci_npus=(PciNpu("0000:9d:00.0", 2),),
    links=Links((3, 4), (("X", "HCCS"), ("HCCS", "X"))),
    unknown=(Unknown("health", (4,), "failed", "it hung", "Reset it."),),
)


def test_every_fact_comes_back_as_it_was_stored():
    assert read_facts(as_plain(COMPLETE)) == COMPLETE


def test_missing_keys_get_their_defaults_and_unknown_keys_are_ignored():
    stored = {"format": 1, "devices": [{"colour": [1.5]}], "subsets": None, "colour": "red"}
    assert read_facts(stored) == Facts(devices=(Device(),))


@pytest.mark.parametrize("value", [True, 1.0, 10**10, -(10**10), "\ud800"], ids=ascii)
def test_a_damaged_value_is_named_even_after_valid_facts_were_read(value):
    stored = as_plain(COMPLETE)
    read_facts(stored)
    for pointer in pointers(stored):
        if pointer not in ("/format", "/generation"):
            with pytest.raises(AscendError, match=f"damaged: {pointer[1:]} is {re.escape(repr(value))}"):
                read_facts(put(copy.deepcopy(stored), pointer, value))


@pytest.mark.parametrize(
    ("pointer", "valid", "damaged"),
    [
        ("/devices/1/physical_id", 1023, 1024),
        ("/devices/1/physical_id", 0, -1),
        ("/dead_cards", 1023, 1024),
        ("/devices/1/super_device_id", 10**10 - 1, 10**10),
        ("/devices/1/name", "\u6607\u817e", "\udc80"),
        ("/subsets/0", "links", None),
        ("/numa_nodes/0/distances/0", 10, None),
        ("/numa_nodes/0/cpus", "", "7-0"),
        ("/cpus/shared_cores/0", "0,4", ""),
        ("/container_ip", "fd00::1", "pod"),
    ],
)
def test_a_value_past_its_limit_is_refused(pointer, valid, damaged):
    stored = put(as_plain(COMPLETE), pointer, valid)
    assert as_plain(read_facts(stored)) == stored
    with pytest.raises(AscendError, match="The facts are damaged"):
        read_facts(put(stored, pointer, damaged))


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ("node1", "not the value of ansible_facts.ascend"),
        ({"format": 2}, "have format 2, and this release reads 1"),
        ({"format": 1, "generation": "a9"}, "unknown generation 'a9'"),
        ([ONE] * 4097, "at most 4,096"),
    ],
)
def test_other_values_are_refused_with_the_cause(stored, cause):
    with pytest.raises(AscendError, match=cause):
        read_named_facts(stored)


@pytest.mark.parametrize(
    ("stored", "names"),
    [
        (ONE, ["10.0.0.1"]),
        ([OTHER, ONE], ["10.0.0.2", "10.0.0.1"]),
        ([ONE, ONE], ["server1", "server2"]),
        ({"b": ONE, "a": ONE}, ["b", "a"]),
    ],
)
def test_no_server_is_lost_however_the_facts_are_given(stored, names):
    assert list(read_named_facts(stored)) == names


def test_damaged_facts_name_their_server():
    with pytest.raises(AscendError, match=r"^b: The facts are damaged: host_ip is 1\."):
        read_named_facts({"a": ONE, "b": {**ONE, "host_ip": 1}})


def test_an_npu_without_its_id_stops_only_those_who_may_need_it():
    facts = Facts(generation="a2", devices=(Device(0), Device(None)))
    assert [facts.why_unreadable(desired) is None for desired in ([0], [0, 1], None)] == [True, False, False]
    with pytest.raises(AscendError, match=r"The NPUs cannot be read: it hung\. Reset it\."):
        replace(facts, unknown=(Unknown("devices", (), "failed", "it hung", "Reset it."),)).require_npus([0])
