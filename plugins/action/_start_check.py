"""Starts a check: takes away the last results, so that a run that fails early does not seem to have passed."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, output_directory, skips_output, withdraw_report
from ..plugin_utils.ansible_api.summary import Outcome


class ActionModule(Action, connects=False):
    ARGUMENTS = OUTPUT_ARGUMENT

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        if not skips_output(options["output_dir"]):
            withdraw_report(output_directory(options["output_dir"]), self.check_mode)
        # A task that runs once sets its facts on every host, in the fact cache too.
        facts = {"ascend_result": {"ok": False, "jobs": {}}}
        unfinished = Outcome("check", self.check_mode, finished=False)
        return {"changed": False, "ansible_facts": facts, **unfinished.as_stats()}
