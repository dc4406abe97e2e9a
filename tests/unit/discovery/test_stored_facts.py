from dataclasses import replace

import pytest

from plugins.module_utils.errors import AscendError
from plugins.module_utils.facts import Device, Facts, Unknown
from plugins.plugin_utils.stored_facts import read_named_facts

ONE, OTHER = ({"format": 1, "host_ip": ip} for ip in ("10.0.0.1", "10.0.0.2"))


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
