"""The spellings of the option `subsets`."""

from unittest import mock

import pytest

from plugins.action.npu_facts import ActionModule, RunModule


@pytest.mark.parametrize(
    ("given", "passed_on"),
    [
        ("NUMA network", ["numa", "network"]),
        ("[network, numa]", ["network", "numa"]),
        ("Network\uff0csuper_pod", ["network", "super_pod"]),
        (["numa", "NETWORK"], ["numa", "network"]),
        ("", ["all"]),
        ([], ["all"]),
        (None, ["all"]),
        # The module refuses this one, and names the choices.
        ("netwrok", ["netwrok"]),
    ],
)
def test_the_module_gets_its_subsets_as_a_list_in_lower_case(monkeypatch, given, passed_on):
    monkeypatch.setattr(RunModule, "run", lambda action, _tmp, _task_vars: action._task.args)
    task = mock.Mock(args={"subsets": given, "timeout": 5})
    action = ActionModule(task, mock.Mock(), mock.Mock(), mock.Mock(), mock.Mock(), mock.Mock())
    assert action.run() == {"subsets": passed_on, "timeout": 5}
