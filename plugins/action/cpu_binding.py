"""Plans a server's CPUs on the controller, from fresh facts."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import TaskResult
from ..plugin_utils.ansible_api.file_action import FILE_ARGUMENTS, NPU_ARGUMENTS, FileAction
from ..plugin_utils.cpu_binding import as_file, bind, read_options


class ActionModule(FileAction):
    ARGUMENTS = {
        **FILE_ARGUMENTS,
        **NPU_ARGUMENTS,
        "ratio": {"type": "raw", "default": 0.5},
        "cpus_per_npu": {"type": "raw"},
        "reserved_cpus": {"type": "raw"},
        "borrow_cpus": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        settings = read_options(
            {key: options[key] for key in ("ratio", "cpus_per_npu", "reserved_cpus", "borrow_cpus")}
        )
        facts, devices = self.discover("numa", options, task_vars)
        selected = {device.physical_id for device in devices}
        shares = [share for npu, share in bind(facts, settings).items() if npu in selected]
        return {**self.write(as_file(shares), options, task_vars), "devices": list(map(vars, shares))}
