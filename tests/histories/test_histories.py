"""Seeded histories. `make test-histories` runs many, and some through real Ansible."""

import os

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.histories.machine import COUNTS, AnsibleHistory, History

IS_FULL = os.environ.get("NPUOPS_HISTORIES") == "all"


def run_histories(machine, number, count, **options):
    COUNTS.clear()
    run_state_machine_as_test(seed(number)(machine), settings=settings(max_examples=count, **options))
    print(dict(COUNTS))


@pytest.mark.parametrize("number", range(20 if IS_FULL else 1))
def test_every_run_of_the_planner_keeps_its_promises(number):
    run_histories(History, number, 500 if IS_FULL else 40, stateful_step_count=12)
    assert min(COUNTS["bringup", "exit 0"], COUNTS["bringup", "refused"], COUNTS["starts"]) > 0


if IS_FULL:

    @pytest.mark.parametrize("number", range(2))
    def test_every_run_of_ansible_keeps_its_promises(number):
        run_histories(AnsibleHistory, number, 4, stateful_step_count=8, phases=[Phase.generate])
        assert COUNTS["bringup", "exit 0"] > 0
