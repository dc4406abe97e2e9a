"""Reads one server's ascend_operators, and asks the server what it has installed of those vendors."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.operators.declarations import read_declarations


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        declarations = read_declarations(options["operators"])
        vendors = [declaration.vendor for declaration in declarations]
        result = self.call("_discover_operators", {**options, "operators": vendors}, task_vars)
        result["declarations"] = [dict(asdict(declaration), ops=list(declaration.ops)) for declaration in declarations]
        return result
