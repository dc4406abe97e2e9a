"""Asks a server only for what the plan will use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.controller.action import Action, Result


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        subsets = ["network", "super_pod", *(["vnic"] if _may_want_vnic(task_vars) else [])]
        return self.call("_survey", {**options, "subsets": subsets}, task_vars)


def _may_want_vnic(task_vars: Mapping[str, Any]) -> bool:
    """Looks at the variables as written: templating every job again for each server would cost far more."""
    jobs = task_vars.get("ascend_jobs") or {}
    if task_vars.get("ascend_device_addresses", "auto") not in ("auto", "roce") or not isinstance(jobs, Mapping):
        return True
    return any(job and (not isinstance(job, Mapping) or "device_addresses" in job) for job in jobs.values())
