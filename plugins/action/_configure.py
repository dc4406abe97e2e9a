"""Applies one server's planned NPU network and host tuning."""

from __future__ import annotations

from typing import Any

from ..module_utils.hccn_tool import ip_of
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, TOOL_ARGUMENTS, Action, Result, failure_of, full_diff
from ..plugin_utils.ansible_api.stored_plan import SETTINGS, StoredPlan
from ..plugin_utils.options import plain
from ..plugin_utils.plan.change_words import network_changes, tuning_changes


class ActionModule(Action):
    ARGUMENTS = {**PLAN_ARGUMENT, **TOOL_ARGUMENTS}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store, host = StoredPlan(options["plan"]), task_vars["inventory_hostname"]
        settings = store.get(SETTINGS, host) if store.has(SETTINGS, host) else {}
        answers = {}
        if "network" in settings:
            arguments = {**settings["network"], "root": options["root"], "timeout": options["timeout"]}
            answers["network"] = self.call("npu_network", arguments, task_vars)
        if "tuning" in settings:
            answers["tuning"] = self.call("_configure", {**settings["tuning"], "root": options["root"]}, task_vars)

        result: Result = {"changed": False, "changed_parts": [], "diff": [], "failures": {}}
        result["changes"] = {}
        if self.diff_mode:
            result["changes"]["network"] = network_changes(answers.get("network", {}).get("changes", []))
            result["changes"]["tuning"] = tuning_changes(answers.get("tuning", {}).get("diff", []))
        for part, answer in answers.items():
            result["diff"] += full_diff(answer.get("diff", []), task_vars)
            if answer.get("changed"):
                result["changed"] = True
                result["changed_parts"].append(part)
            if answer.get("failed"):
                result["failures"][part] = failure_of(answer)
        if answers.get("network", {}).get("warnings"):
            result["warnings"] = answers["network"]["warnings"]
        if result["failures"]:
            result.update(failed=True, msg=". ".join(result["failures"].values()))
        if answers.get("network", {}).get("changes") and not self.check_mode:
            facts = plain(task_vars["ansible_facts"]["ascend"])
            result["ansible_facts"] = {"ascend": _with_new_addresses(facts, settings["network"]["devices"])}
        return result


def _with_new_addresses(facts: dict[str, Any], ports: list[dict[str, Any]]) -> dict[str, Any]:
    """A later run under --limit reads the fact cache, which must not keep the old addresses."""
    new = {port["physical_id"]: ip_of(port["address"]) for port in ports if "address" in port}
    devices = [{**device, "ip": new.get(device["physical_id"], device["ip"])} for device in facts["devices"]]
    unknown = [entry for entry in facts["unknown"] if entry["fact"] != "ip" or not new.keys() >= set(entry["devices"])]
    return {**facts, "devices": devices, "unknown": unknown}
