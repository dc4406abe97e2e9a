"""The choice of pings and the diagnosis, on more fabrics than the simulator could build."""

from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import host as host_module
from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.installation import Installation
from plugins.module_utils.network.ping import Ping, ping_all
from plugins.module_utils.processes import run_command
from plugins.module_utils.tools import Tools
from plugins.plugin_utils.check.pings import check_pings
from tests.support.checks import answered, check, planned_pings

SIZES = st.integers(2, 12)


@cache
def a2_pings(count):
    return planned_pings([{"hardware": "a2", "count": count}])


def blamed(pings, answers):
    return sorted((one.rule, one.host, one.device) for one in check_pings(answered(pings, answers)))


@pytest.mark.parametrize("count", [4, 16, 160])
def test_each_npu_sends_five_pings_across_servers_and_ids(count):
    pings = a2_pings(count)
    assert set(Counter((ping.host, ping.device) for ping in pings).values()) == {5}
    kinds = {(ping.host == ping.target_host, ping.device == ping.target_device) for ping in pings}
    assert kinds == {(False, True), (False, False), (True, False)}


@pytest.mark.parametrize("all_pairs", [False, True])
def test_only_pairs_that_should_connect_are_pinged(all_pairs):
    on_910a = planned_pings([{"hardware": "910a", "count": 3}], all_pairs)
    assert {(ping.device - ping.target_device) % 4 for ping in on_910a} == {0}
    local = [one for one in planned_pings([{"hardware": "a3", "count": 2}], all_pairs) if one.host == one.target_host]
    assert local and all(one.device // 2 != one.target_device // 2 for one in local)


def test_hccs_is_pinged_only_within_a_pod_and_roce_only_where_there_is_some(cluster):
    servers = [{"hardware": "a3", "super_pod": pod, "npu_network": "none"} for pod in (0, 1, 0)]
    pings = check(cluster(*servers))["pings"]
    assert {(ping["kind"], *sorted({ping["host"], ping["target_host"]})) for ping in pings} == {
        ("hccs", "node1"),
        ("hccs", "node3"),
        ("hccs", "node1", "node3"),
    }


def test_all_pairs_is_every_pair_up_to_a_limit():
    assert len(planned_pings([{"hardware": "a2", "count": 3}], True)) == 24 * 23
    with pytest.raises(AscendError, match="up to 512 NPUs"):
        planned_pings([{"hardware": "a2", "count": 65}], True)


@given(SIZES, st.data())
def test_dead_npus_are_named_and_their_peers_are_not(count, data):
    ends = st.tuples(st.integers(1, count).map("node{}".format), st.integers(0, 7))
    dead = data.draw(st.sets(ends, min_size=1, max_size=3))
    found = blamed(a2_pings(count), lambda one, other: not dead & {one, other})
    assert found == sorted(("npu-unreachable", *end) for end in dead)


@given(SIZES, st.data())
def test_any_split_shows_and_blames_no_npu(count, data):
    cut = data.draw(st.sets(st.integers(1, count).map("node{}".format), min_size=1, max_size=count - 1))
    pings = a2_pings(count)
    findings = list(check_pings(answered(pings, lambda one, other: (one[0] in cut) == (other[0] in cut))))
    assert {finding.rule for finding in findings} == {"split-fabric"}


def test_a_split_names_both_sides():
    cut = {"node7", "node8"}
    pings = answered(a2_pings(8), lambda one, other: (one[0] in cut) == (other[0] in cut))
    (finding,) = check_pings(pings)
    assert "node7, node8 cannot reach node1, node2" in finding.message


@given(SIZES, st.integers(0, 7))
def test_an_npu_that_reaches_only_its_own_server_is_named(count, npu):
    faulty = ("node2", npu)
    pings = a2_pings(count)
    assert blamed(pings, lambda one, other: one[0] == other[0] or faulty not in (one, other)) == [
        ("ping-failed", *faulty)
    ]


def test_pings_that_could_not_run_blame_nobody():
    pings = answered(a2_pings(3), lambda _one, _other: True)
    pings = [
        replace(one, sent=None, received=None, error="permission denied") if one.host == "node2" else one
        for one in pings
    ]
    assert [(one.severity, one.rule, one.host) for one in check_pings(pings)] == [("error", "ping-not-run", "node2")]


def test_one_ping_that_never_ran_is_no_pass():
    first, *others = answered(a2_pings(3), lambda _one, _other: True)
    findings = check_pings([replace(first, sent=None, received=None, error="timed out"), *others])
    assert [(one.severity, one.rule) for one in findings] == [("error", "ping-not-run")]


def test_an_hccs_ping_gets_more_time_than_other_queries(cluster):
    slow = {"hardware": "a3", "super_pod": 0, "visible": [0, 2], "readings": {0: {"hccs_ping_s": 1}}}
    host = Host(str(cluster(slow).root()), timeout=0.5)
    (ping,) = ping_all(Tools(host, Installation(host)), [Ping(0, "192.0.2.197", "hccs")])
    assert (ping.error, ping.received) == (None, 3)


@pytest.mark.parametrize(("timeout", "allowed"), [(30, 70), (200, 200)])
def test_an_hccs_ping_may_take_70_s_or_the_users_longer_time_out(cluster, monkeypatch, timeout, allowed):
    limits = []

    def run_and_note(argv, limit, **options):
        limits.append(limit)
        return run_command(argv, limit, **options)

    monkeypatch.setattr(host_module, "run_command", run_and_note)
    host = Host(str(cluster({"hardware": "a3", "super_pod": 0, "visible": [0, 2]}).root()), timeout)
    ping_all(Tools(host, Installation(host)), [Ping(0, "192.0.2.197", "hccs"), Ping(0, "10.20.1.3")])
    assert limits == [allowed, timeout]


def test_a_fabric_that_is_wholly_down_is_one_finding():
    assert blamed(a2_pings(3), lambda _one, _other: False) == [("fabric-down", None, None)]
