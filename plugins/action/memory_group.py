"""Checks memory pools on the controller, against fresh facts."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import TaskResult
from ..plugin_utils.ansible_api.file_action import FILE_ARGUMENTS, NPU_ARGUMENTS, FileAction, report_findings
from ..plugin_utils.memory.pools import check_fit, options_file, read_group


class ActionModule(FileAction):
    ARGUMENTS = {**FILE_ARGUMENTS, **NPU_ARGUMENTS, "pools": {"type": "raw", "required": True}}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        group = read_group(options["pools"])
        _facts, devices = self.discover("devices", options, task_vars)
        npus = [(str(task_vars["inventory_hostname"]), device) for device in devices]
        findings = report_findings("The pools are refused.", check_fit(group, npus))
        return {**self.write(options_file(group), options, task_vars), **group.as_dict(), "findings": findings}
