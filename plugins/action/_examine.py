"""Examines the surveyed servers, once, and plans their pings."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.check.checker import check_servers
from ..plugin_utils.check.report import describe_servers
from ..plugin_utils.findings import error
from ..plugin_utils.options import read_setting
from ..plugin_utils.plan.plan import PARTS, Plan


class ActionModule(Action):
    ARGUMENTS = {"idle": {"type": "bool", "default": False}, "pings": {"type": "str", "default": "sample"}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play, store, pings = Play(self, task_vars), Store(), read_setting("pings", options["pings"], "ascend_pings")
        servers, patterns = play.servers()
        try:
            plan = play.plan(servers, patterns, PARTS, protect_running_jobs=False)
        except AscendError as refusal:
            plan = Plan([], [error("no-plan", str(refusal), "")])
        examination = check_servers(servers, plan, options["idle"], pings)
        by_host: dict[str, list[dict[str, Any]]] = {}
        for ping in examination.pings:
            by_host.setdefault(ping.host, []).append(vars(ping))
        for host, own in by_host.items():
            store.put("pings", own, host)
        store.put("findings", list(map(vars, examination.findings)))
        store.put("servers", describe_servers(servers, plan))
        return {"changed": False, "directory": str(store.directory)}
