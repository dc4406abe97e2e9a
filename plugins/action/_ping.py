"""Runs one server's planned pings, and keeps the results beside the plan, not in the host's variables."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..plugin_utils.ansible_api.action import PLANNED_TOOL_ARGUMENTS, Action, Result
from ..plugin_utils.ansible_api.play import failure_of
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.options import plain


class ActionModule(Action):
    ARGUMENTS = PLANNED_TOOL_ARGUMENTS

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store, host = Store(options.pop("plan")), str(task_vars["inventory_hostname"])
        pings = store.get("pings", host)
        if pings:
            asked = [
                {"physical_id": ping["device"], "address": ping["address"], "kind": ping["kind"]} for ping in pings
            ]
            try:
                answer = plain(self.call("npu_ping_info", {**options, "pings": asked}, task_vars))
            except AnsibleConnectionFailure as failure:
                answer = {"msg": str(failure)}
            results = answer.get("pings") or [{"error": failure_of(answer)}] * len(pings)
            done = [
                {**ping, **{key: one.get(key) for key in ("sent", "received", "error")}}
                for ping, one in zip(pings, results)
            ]
            store.put("pings", done, host)
        return {"changed": False}
