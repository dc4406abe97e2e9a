"""The play's servers, as the tasks that run once see them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..plain import plain
from ..plan.parts import NETWORK
from ..plan.planner import make_plan
from ..plan.plans import Plan
from ..plan.server import Server
from .action import Action
from .cluster import read_servers
from .host_patterns import HostPatterns
from .host_variables import HostVariables


class Play:
    def __init__(self, action: Action, task_vars: Mapping[str, Any]) -> None:
        self._play = action._task.get_play()
        self._loader = action._loader
        self._task_vars = task_vars
        self._reader = HostVariables(action._task, action._templar)

    def refuse_batches(self) -> None:
        if self._play.serial:
            raise AscendError("The play sets serial, but a plan needs all of its servers at once. Remove serial.")
        if str(self._play.strategy).endswith(("free", "host_pinned")):
            raise AscendError(f"Under the strategy {self._play.strategy}, no server waits. Use strategy: linear.")

    def servers(self) -> tuple[dict[str, Server], HostPatterns]:
        self.refuse_batches()
        patterns = HostPatterns(self._task_vars["groups"], self._loader)
        return read_servers(
            patterns.match(plain(self._play.hosts)), self._reader, self._task_vars, surveyed=True
        ), patterns

    def plan(
        self, servers: Mapping[str, Server], patterns: HostPatterns, parts: Collection[str], spare_busy: bool
    ) -> Plan:
        outside = [name for name in plain(self._task_vars["groups"].get("ascend", [])) if name not in servers]
        others = {name: self._reader.settings(self._reader.raw(name)) if NETWORK in parts else {} for name in outside}
        return make_plan(servers, patterns.select, parts, others, spare_busy)

    def results(self, variable: str, hosts: Iterable[str]) -> dict[str, dict[str, Any]]:
        """What each host registered in this play."""
        alive, gone = set(self._task_vars["ansible_play_hosts"]), {"failed": True, "msg": "the server left the play"}
        return {
            host: (plain(self._reader.raw(host).get(variable)) if host in alive else None) or gone for host in hosts
        }
