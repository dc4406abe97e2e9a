"""Asks a server for what the given parts of a bring-up need."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils.host import Host
from ..module_utils.server_state import model_config
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.hosts import HostVariables
from ..plugin_utils.plan.discovery_request import discovery_request, variables_to_evaluate


class ActionModule(Action):
    """Takes `parts` in place of the module's options that follow from them."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        parts = options.pop("parts")
        variables = HostVariables(self._task, self._templar).settings(task_vars, variables_to_evaluate(task_vars))
        needs = discovery_request(parts, variables, task_vars, options["inspect"] is True)
        result = self.call("_survey", {**options, **needs, **self.login()}, task_vars)
        for path in (path for path, found in result.get("model_configs", {}).items() if "error" in found):
            result["model_configs"][path] = model_config(Host(), os.path.abspath(os.path.expanduser(path)))
        return result
