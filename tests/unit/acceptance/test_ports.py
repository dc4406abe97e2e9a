"""The pairing and the verdicts of the port tests, on a model of the cables."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.plugin_utils.acceptance.evidence import Subject
from plugins.plugin_utils.acceptance.ports import (
    DIRECTIONS,
    MOST_PORT_ROUNDS,
    PortEvidence,
    next_port_round,
    port_faults,
    untested_ports,
)

NPUS = range(4)


def play(count, rate):
    """The findings and the number of rounds. `rate` gives the Gb/s of a server's NPU in a round, or 0 if it is dead."""
    subjects = {f"node{number}": Subject(f"node{number}", "a2", "fabric 1") for number in range(count)}
    candidates = dict.fromkeys(subjects, SimpleNamespace(ports=dict.fromkeys(NPUS, "10.0.0.1")))
    done, rounds = [], 0
    while rounds < MOST_PORT_ROUNDS:
        tests = next_port_round(candidates, list(subjects.values()), PortEvidence(subjects, done))
        if not tests:
            break
        rounds += 1
        assert len({name for test in tests for name in (test.host, test.partner)}) == 2 * len(tests)
        for test in tests:
            for port in test.ports:
                reached = min(rate(name, port.npu, rounds) for name in (test.host, test.partner))
                (port.rates if reached else port.errors).update(dict.fromkeys(DIRECTIONS, reached or "no answer"))
        done += tests
    evidence = PortEvidence(subjects, done)
    findings = [*port_faults(evidence), *untested_ports(candidates, subjects.values(), evidence)]
    return sorted((one.rule, *one.named_hosts, one.device) for one in findings), rounds


@given(st.integers(2, 60))
def test_every_port_of_a_good_cluster_is_tested_in_one_round_or_with_an_odd_count_in_two(count):
    assert play(count, lambda *_: 196) == ([], 1 + count % 2)


@given(st.integers(3, 40), st.integers(0, 39), st.sampled_from(NPUS), st.sampled_from([0, 50, 170]))
def test_one_bad_port_is_named_and_no_other(count, place, npu, reached):
    bad = (f"node{place % count}", npu)
    assert play(count, lambda name, own, _round: reached if (name, own) == bad else 196)[0] == [("slow-port", *bad)]


@settings(max_examples=150)
@given(st.integers(2, 12), st.sets(st.tuples(st.integers(0, 11), st.sampled_from(NPUS[1:]))), st.sampled_from([0, 50]))
def test_no_good_port_is_blamed_and_no_bad_one_passes(count, places, reached):
    bad = {(f"node{place % count}", npu) for place, npu in places}
    findings, _rounds = play(count, lambda name, npu, _round: reached if (name, npu) in bad else 196)
    assert {finding[1:] for finding in findings if finding[0] == "slow-port"} <= bad
    assert {name for name, _npu in bad} <= {name for finding in findings for name in finding[1:-1]}


def test_a_server_whose_ports_are_all_slow_is_compared_with_the_others():
    findings, _rounds = play(6, lambda name, _npu, _round: 160 if name == "node2" else 196)
    assert findings == [("slow-port", "node2", npu) for npu in NPUS]


@given(st.integers(2, 9))
def test_a_port_that_is_slow_once_is_noise(count):
    assert play(count, lambda *test: 100 if test == ("node0", 1, 1) else 196)[0] == []


def test_a_server_on_which_no_port_gives_a_result_is_not_tested():
    assert play(4, lambda name, _npu, _round: 0 if name == "node2" else 196)[0] == [("not-tested", "node2", None)]
