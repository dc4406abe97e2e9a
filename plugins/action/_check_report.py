"""Ends a check: judges the pings and the versions, and writes the report in its four forms."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.output import (
    NOT_WRITTEN,
    OUTPUT_ARGUMENT,
    end_run,
    keep_last_report,
    output_directory,
    skips_output,
    write_outputs,
)
from ..plugin_utils.ansible_api.spreadsheets import FLEET_FILES
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_check import CHECK, JOB_SOFTWARE, PINGS, PROBES
from ..plugin_utils.check.monitoring import JUNIT_NAME, METRICS_NAME, junit, metrics
from ..plugin_utils.check.report import JSON_NAME, PAGE_NAME, summary_lines
from ..plugin_utils.check.steps import end_check
from ..plugin_utils.check.version_rules import Software
from ..plugin_utils.findings import ERROR, Finding
from ..plugin_utils.plan.results import FAILING_SEVERITIES
from ..plugin_utils.reports.pages import as_json, check_page

_MOST_LINES = 30


class ActionModule(Action, connects=False):
    ARGUMENTS = {**PLAN_ARGUMENT, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options["plan"])
        stored = store.get(CHECK)
        pings = []
        of_jobs = []
        for server in stored.begun.servers:
            pings += store.get_list(PINGS, server["name"])
            if stored.begun.scope.job_versions:
                of_jobs += _job_software(store, server["name"])

        report, findings = end_check(stored.begun, pings, of_jobs, stored.waived_rules, [])
        where = NOT_WRITTEN
        if not skips_output(options["output_dir"]):
            directory = output_directory(options["output_dir"])
            where = "check mode writes no report" if self.check_mode else f"the report: {directory}/{PAGE_NAME}"
            # Another check may have ended since this one began.
            keep_last_report(directory, self.check_mode)
            failures = self._write(directory, report, stored.fail_on, store)
            if failures:
                # The files that could be written must not say ok after a run that fails for another.
                report, findings = end_check(stored.begun, pings, of_jobs, stored.waived_rules, failures)
                self._write(directory, report, stored.fail_on, store)

        lines = [*summary_lines(report), where]
        # The report is the check's output, not a change to the cluster.
        return {"changed": False, **end_run(self, task_vars, store, lines, stored.begun.results, findings, _MOST_LINES)}

    def _write(self, directory: str, report: dict[str, Any], fail_on: str, store: Store) -> list[Finding]:
        files = {
            PAGE_NAME: check_page(report),
            JUNIT_NAME: junit(report, {ERROR, *FAILING_SEVERITIES[fail_on]}),
            METRICS_NAME: metrics(report),
            **store.get(FLEET_FILES),
            JSON_NAME: as_json(report),
        }
        return write_outputs(directory, files, self.check_mode)


def _job_software(store: Store, host: str) -> list[Software]:
    if store.has(JOB_SOFTWARE, host):
        return store.get(JOB_SOFTWARE, host)
    return [probe.software({"error": "the server left the play"}) for probe in store.get_list(PROBES, host)]
