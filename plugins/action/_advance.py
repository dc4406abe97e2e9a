"""Begins a workflow, or gives it the servers' answers. It runs once."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, TaskResult
from ..plugin_utils.ansible_api.driver import Driver, store_of
from ..plugin_utils.ansible_api.play import PlayReader
from ..plugin_utils.ansible_api.store import Store


class ActionModule(Action, connects=False):
    ARGUMENTS = {"workflow": {"type": "str"}, "role": {"type": "str"}}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        name, role = options["workflow"], options["role"]
        if name:
            return Driver(self, task_vars, Store()).begin(name, role or name)
        if role:
            # A role without a workflow only has its variables' names checked.
            PlayReader(self, task_vars).check_names()
            return {}
        last = task_vars.get("_ascend_run", {})
        if last.get("directory") and not last["continues"]:
            # The workflow needed fewer rounds than its role lists.
            return {key: last[key] for key in ("directory", "continues", "has_facts", "has_failures")}
        return Driver(self, task_vars, store_of(task_vars)).advance()
