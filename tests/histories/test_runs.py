"""Seeded histories of real runs. `make test-histories` runs many."""

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.histories.runs import COUNTS, RunHistory
from tests.histories.test_histories import IS_FULL


@pytest.mark.parametrize("number", range(10 if IS_FULL else 1))
def test_status_agrees_with_the_real_processes_after_every_step(as_root, number):
    COUNTS.clear()
    options = settings(max_examples=30 if IS_FULL else 5, stateful_step_count=14, phases=[Phase.generate])
    run_state_machine_as_test(seed(number)(RunHistory), settings=options)
    print(dict(COUNTS))
    assert min(COUNTS["running"], COUNTS["start", "exit 0"]) > 0
