"""Plans every job, once, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.controller.action import Action, Result
from ..plugin_utils.controller.cluster import read_servers
from ..plugin_utils.controller.host_patterns import HostPatterns
from ..plugin_utils.controller.host_variables import HostVariables
from ..plugin_utils.controller.plan_store import PlanStore
from ..plugin_utils.findings import error
from ..plugin_utils.plain import plain
from ..plugin_utils.plan.planner import Plan, make_plan


class ActionModule(Action):
    ARGUMENTS = {}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play = self._task.get_play()
        patterns = HostPatterns(task_vars["groups"], self._loader)
        try:
            _refuse_batches(play)
            names = patterns.match(plain(play.hosts))
            servers = read_servers(names, HostVariables(self._task, self._templar), task_vars, surveyed=True)
            plan = make_plan(servers, patterns.select)
        except AscendError as refusal:
            servers, plan = {}, Plan([], [error("no-plan", str(refusal), "")])
        return {"changed": False, "folder": str(PlanStore.save(plan, servers).folder)}


def _refuse_batches(play: Any) -> None:
    if play.serial:
        raise AscendError("The play sets serial, but a table needs all of its servers at once. Remove serial.")
    if str(play.strategy).endswith(("free", "host_pinned")):
        raise AscendError(f"Under the strategy {play.strategy}, no server waits for the others. Use strategy: linear.")
