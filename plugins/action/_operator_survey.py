"""Reads one server's ascend_operators, and asks the server what it holds of them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.operators.declarations import read_declarations


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        declarations = read_declarations(options["operators"])
        answer = self.call(
            "_operator_survey", {**options, "operators": [one.vendor for one in declarations]}, task_vars
        )
        return {**answer, "declarations": [{**asdict(one), "ops": list(one.ops)} for one in declarations]}
