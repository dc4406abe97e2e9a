"""The pairing and the verdicts, on a model of a cluster whose bad servers the test knows."""

import random
from itertools import combinations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.acceptance import Fault, Noise, lasting_fault, names, simulate
from plugins.module_utils.acceptance.collective import COMPLETED, HUNG, WRONG
from plugins.plugin_utils.acceptance import verdicts
from plugins.plugin_utils.acceptance.evidence import Evidence, Subject, Trial
from plugins.plugin_utils.acceptance.pairing import next_round

RULES = {COMPLETED: "slow-server", WRONG: "wrong-result", HUNG: "test-hung"}
seeds = st.integers(0, 2**32)


def run(count, faults, noise=None):
    return simulate(count, faults, noise or Noise(), random.Random(0))


def with_bad_servers(count, bad, seed, noise):
    rng = random.Random(seed)
    faults = {name: lasting_fault(rng) for name in rng.sample(names(count), bad)}
    return faults, simulate(count, faults, noise, rng)


def play(count, outcome):
    """The findings when `outcome` gives each test's result."""
    subjects = {name: Subject(name, "a2", "fabric 1") for name in names(count)}
    rounds = []
    while tests := next_round(subjects, rounds):
        rounds.append([outcome(hosts, len(rounds) + 1) or Trial(hosts, COMPLETED, 25) for hosts in tests])
    evidence = Evidence(subjects, [trial for trials in rounds for trial in trials], ())
    return [*verdicts.blame(evidence), *verdicts.cannot_separate(evidence), *verdicts.low_medians(evidence)]


def named(findings):
    return [(finding.rule, *finding.named_hosts) for finding in findings]


@settings(max_examples=40)
@given(st.integers(3, 1000), st.floats(0, 0.25), seeds)
@example(1000, 0.25, 1)
@example(999, 0.01, 2)
def test_exactly_the_bad_servers_are_named_each_for_its_own_fault(count, share, seed):
    faults, result = with_bad_servers(count, max(1, int(count * share)), seed, Noise(spread=0.01))
    assert sorted(named(result.findings)) == sorted((RULES[fault.state], name) for name, fault in faults.items())


@settings(max_examples=60)
@given(st.integers(1, 120), st.floats(0, 1), seeds)
@example(1000, 1, 0)
def test_whatever_happens_there_are_five_rounds_at_most_and_no_server_is_in_two_tests_at_once(count, share, seed):
    _faults, result = with_bad_servers(count, int(count * share), seed, Noise(0.05, 0.1))
    assert 1 <= len(result.rounds) <= 5
    assert [trial.hosts for trial in result.rounds[0]] == [(name,) for name in names(count)]
    for trials in result.rounds:
        hosts = [host for trial in trials for host in trial.hosts]
        assert len(hosts) == len(set(hosts))


@given(st.integers(2, 40), st.floats(0, 1), seeds)
def test_without_noise_no_good_server_is_blamed_and_no_broken_one_passes_however_many_are_bad(count, share, seed):
    faults, result = with_bad_servers(count, int(count * share), seed, Noise())
    assert result.blamed <= faults.keys()
    assert result.named >= {name for name, fault in faults.items() if fault.state != COMPLETED}


@pytest.mark.parametrize("count", range(3, 10))
@pytest.mark.parametrize("fault", [Fault(speed=0.5), Fault(HUNG), Fault(WRONG)], ids=lambda fault: fault.state)
def test_every_minority_of_a_small_cluster_is_found(count, fault):
    for size in range(1, (count + 1) // 2):
        for bad in combinations(names(count), size):
            result = run(count, dict.fromkeys(bad, fault))
            assert result.blamed == result.named == set(bad)


@pytest.mark.parametrize("count", [17, 18, 999, 1000])
def test_a_healthy_cluster_takes_three_rounds_with_new_partners_and_has_no_finding(count):
    result = run(count, {}, Noise(spread=0.01))
    pairs = [frozenset(trial.hosts) for trials in result.rounds[1:] for trial in trials]
    assert (len(result.rounds), result.findings) == (3, [])
    assert len(set(pairs)) == len(pairs) >= count - 2 and set().union(*pairs) == set(names(count))


def test_noise_blames_fewer_than_one_good_server_in_a_thousand():
    results = [with_bad_servers(1000, 10, seed, Noise(0.02, 0.01)) for seed in range(5)]
    assert [faults.keys() - result.blamed for faults, result in results] == [set()] * 5
    assert sum(len(result.named - faults.keys()) for faults, result in results) < 5


@pytest.mark.parametrize("state", [HUNG, WRONG])
def test_two_servers_cannot_be_separated(state):
    result = run(2, {"node2": Fault(state)})
    assert (named(result.findings), result.blamed) == ([("cannot-separate", "node1", "node2")], set())


def test_a_slow_path_between_two_good_servers_blames_neither():
    found = play(20, lambda hosts, _round: set(hosts) == {"node3", "node4"} and Trial(hosts, COMPLETED, 10))
    assert named(found) == [("cannot-separate", "node3", "node4")]
    assert "Each passed with another partner" in found[0].message


def test_one_slow_test_is_noise_but_one_hang_is_a_failure():
    def once(state, bandwidth=None):
        return lambda hosts, number: number == 2 and "node1" in hosts and Trial(hosts, state, bandwidth)

    assert play(20, once(COMPLETED, 10)) == []
    assert named(play(20, once(HUNG))) == [("cannot-separate", "node1", "node2")]


def test_a_server_that_is_wrong_only_at_times_is_named_once_it_was_with_two_partners():
    def outcome(hosts, number):
        return number in (2, 4) and "node5" in hosts and Trial(hosts, WRONG, wrong_npus=dict.fromkeys(hosts, (0,)))

    assert named(play(20, outcome)) == [("wrong-result", "node5")]


def test_a_wrong_result_on_one_side_of_two_servers_blames_neither_and_says_where_it_was():
    (finding,) = play(2, lambda hosts, _round: len(hosts) == 2 and Trial(hosts, WRONG, wrong_npus={"node2": [5]}))
    assert finding.rule == "cannot-separate" and "wrong on NPU 5 of node2" in finding.message


@pytest.mark.parametrize("count", [3, 4, 5, 17])
@pytest.mark.parametrize("side", ["own", "partner"])
def test_a_server_whose_sums_are_wrong_on_one_side_is_named_and_never_its_partner(count, side):
    def outcome(hosts, _round):
        if len(hosts) == 2 and bad in hosts:
            return Trial(hosts, WRONG, wrong_npus={host: [0, 1] for host in hosts if (host == bad) == (side == "own")})

    for bad in names(count):
        assert named(play(count, outcome)) == [("wrong-result", bad)]


def test_a_median_that_is_slow_itself_is_pointed_out():
    (finding,) = play(5, lambda hosts, _round: hosts == ("node4",) and Trial(hosts, COMPLETED, 70))
    assert (finding.rule, finding.message) == (
        "low-median",
        "The median alone is 25.0 GB/s, but node4 reached up to 70.0.",
    )
    assert finding.severity == "error" and set(finding.hosts) == set(names(5)) - {"node4"}
