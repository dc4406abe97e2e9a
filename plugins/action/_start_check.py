"""Starts a check: removes the results of the last one, so that a run that fails early does not seem to have passed."""

from __future__ import annotations

import os
from typing import Any

from ansible.utils.display import Display

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, output_directory, write_here
from ..plugin_utils.check.report import JSON_NAME, PAGE_NAME


class ActionModule(Action, connects=False):
    ARGUMENTS = OUTPUT_ARGUMENT

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        directory = output_directory(options["output_dir"])
        paths = [f"{directory}/{name}" for name in (JSON_NAME, PAGE_NAME)]
        # What cannot be removed cannot be written either, and the last task reports that.
        write_here([{"path": path} for path in paths], {}, self.check_mode, diff_mode=False)
        remaining = [path for path in paths if os.path.isfile(path)]
        if remaining:
            cause = "Check mode does not replace it" if self.check_mode else "It cannot be removed"
            Display().warning(f"The report of an earlier run is still in {directory}. {cause}.")
        # A task that runs once sets its facts on every host, in the fact cache too.
        return {"changed": False, "ansible_facts": {"ascend_result": {"ok": False, "jobs": {}}}}
