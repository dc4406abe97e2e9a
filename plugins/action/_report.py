"""Ends a bring-up: writes the controller's copies, and says what became of each job."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.bringup_report import BringupReport
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, finish_run, output_directory, summary_result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.stored_plan import StoredPlan
from ..plugin_utils.findings import MOST_IN_REPORT, cap_repeats


class ActionModule(Action, connects=False):
    ARGUMENTS = {**PLAN_ARGUMENT, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play, store = Play(self, task_vars), StoredPlan(options["plan"])
        report = BringupReport(play, store, output_directory(options["output_dir"]), self.check_mode, self.diff_mode)
        report.collect()
        findings = cap_repeats(report.findings, MOST_IN_REPORT)
        remaining = finish_run(play, store, report.job_results(), findings, written=report.digests)
        return {"changed": report.changed, "diff": report.diff, **summary_result(report.lines, remaining)}
