"""Plans everything, once, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import PlanStore
from ..plugin_utils.findings import error
from ..plugin_utils.plan.plan import Plan


class ActionModule(Action):
    ARGUMENTS = {"parts": {"type": "list", "elements": "str", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play, store = Play(self, task_vars), PlanStore()
        try:
            servers, patterns = play.servers()
            plan = play.plan(servers, patterns, options["parts"], protect_running_jobs=True)
        except AscendError as refusal:
            servers, plan = {}, Plan([], [error("no-plan", str(refusal), "")])
        summary = store.save(plan, servers)
        return {"changed": False, "directory": str(store.directory), "configures": bool(summary.configured)}
