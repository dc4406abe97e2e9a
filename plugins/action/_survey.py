"""Asks a server for what the given parts of a bring-up need."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.controller.action import Action, Result
from ..plugin_utils.controller.host_variables import HostVariables
from ..plugin_utils.plan.needs import VARIABLES, survey_options


class ActionModule(Action):
    """Takes `parts` in place of the module's options that follow from them."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        variables = HostVariables(self._task, self._templar).settings(task_vars, VARIABLES)
        needs = survey_options(options.pop("parts"), variables, task_vars, options["inspect"] is True)
        return self.call("_survey", {**options, **needs, **self.login()}, task_vars)
