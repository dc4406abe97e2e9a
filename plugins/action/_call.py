"""Carries out a workflow's order for one server, if it has one."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, TaskResult
from ..plugin_utils.ansible_api.driver import call_server


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        return call_server(self, task_vars)
