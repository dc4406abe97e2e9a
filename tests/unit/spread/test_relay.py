"""Who sends to whom."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils.spread.relay import ATTEMPTS, Relay


def play_out(count, first_holders=1, fails=lambda sender, receiver: False, choose=list):
    """`choose` picks the copies that end next. Returns the servers with a copy, the steps, and the relay."""
    names = [f"node{number}" for number in range(count)]
    holders, waiting = names[:first_holders], names[first_holders:]
    relay, steps, attempts = Relay(), 0, Counter()
    while waiting:
        attempts.update(list(relay.pair(holders, waiting)))
        assert relay.sending, "a server waits, and nothing is under way"
        assert len(set(relay.sending.values())) == len(relay.sending)
        assert set(relay.sending.values()) <= set(holders) and set(relay.sending) <= set(waiting)
        steps += 1
        for receiver in choose(sorted(relay.sending)):
            if not fails(relay.sending[receiver], receiver):
                relay.arrived(receiver)
                holders.append(receiver)
            elif relay.failed(receiver):
                continue
            waiting.remove(receiver)
    assert max(attempts.values(), default=0) <= ATTEMPTS
    return set(holders), steps, relay


@pytest.mark.parametrize(("servers", "rounds"), [(2, 1), (8, 3), (9, 4), (64, 6), (1000, 10)])
def test_the_rounds_of_a_cluster(servers, rounds):
    holders, steps, relay = play_out(servers)
    assert (len(holders), steps, relay.rounds) == (servers, rounds, rounds)


@given(st.integers(1, 20), st.integers(1, 100))
def test_the_copies_double_in_each_round(holders, missing):
    assert play_out(holders + missing, holders)[1] == math.ceil(math.log2((holders + missing) / holders))


@given(st.data(), st.integers(2, 10))
def test_bad_senders_and_receivers_keep_no_good_receiver_from_a_good_source(data, count):
    others = st.sets(st.sampled_from([f"node{number}" for number in range(1, count)]))
    bad_senders, bad_receivers = data.draw(others), data.draw(others)
    holders = play_out(
        count,
        data.draw(st.integers(1, count - 1)),
        fails=lambda sender, receiver: sender in bad_senders or receiver in bad_receivers,
        choose=lambda under_way: data.draw(st.lists(st.sampled_from(under_way), min_size=1, unique=True)),
    )[0]
    assert holders >= {f"node{number}" for number in range(count)} - bad_receivers


def test_a_slow_copy_does_not_hold_up_the_others():
    relay = Relay()
    assert relay.pair(["a", "b"], ["c", "d", "e", "f"]) == {"c": "a", "d": "b"}
    relay.arrived("c")
    assert relay.pair(["a", "b", "c"], ["d", "e", "f"]) == {"e": "a", "f": "c"}
