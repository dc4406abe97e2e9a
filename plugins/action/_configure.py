"""Applies one server's planned network and tuning."""

from __future__ import annotations

from typing import Any

from ..module_utils.hccn_tool import ip_of
from ..plugin_utils.ansible_api.action import PLANNED_TOOL_ARGUMENTS, Action, Result
from ..plugin_utils.ansible_api.play import failure_of
from ..plugin_utils.ansible_api.store import PlanStore
from ..plugin_utils.options import plain


class ActionModule(Action):
    ARGUMENTS = PLANNED_TOOL_ARGUMENTS

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        settings = PlanStore(options["plan"]).get("settings", str(task_vars["inventory_hostname"])) or {}
        answers = {}
        if settings.get("network"):
            arguments = {**settings["network"], "root": options["root"], "timeout": options["timeout"]}
            answers["network"] = self.call("npu_network", arguments, task_vars)
        if settings.get("tuning"):
            answers["tuning"] = self.call("_tune", {"state": settings["tuning"], "root": options["root"]}, task_vars)
        failures = {part: failure_of(answer) for part, answer in answers.items() if answer.get("failed")}
        result: Result = {
            "changed": any(answer.get("changed") for answer in answers.values()),
            "changed_parts": [part for part, answer in answers.items() if answer.get("changed")],
            "diff": [entry for answer in answers.values() for entry in answer.get("diff", [])],
            "failures": failures,
            **({"failed": True, "msg": ". ".join(failures.values())} if failures else {}),
        }
        if answers.get("network", {}).get("changes") and not self._task.check_mode:
            result["ansible_facts"] = {"ascend": _readdressed(plain(task_vars["ansible_facts"]["ascend"]), settings)}
        return result


def _readdressed(facts: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """So that the fact cache, on which a later run under --limit stands, has the new addresses."""
    new = {one["physical_id"]: ip_of(one["address"]) for one in settings["network"]["devices"] if "address" in one}
    devices = [{**device, "ip": new.get(device["physical_id"], device["ip"])} for device in facts["devices"]]
    unknown = [entry for entry in facts["unknown"] if entry["fact"] != "ip" or not new.keys() >= set(entry["devices"])]
    return {**facts, "devices": devices, "unknown": unknown}
