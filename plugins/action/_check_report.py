"""Ends a check: judges the pings, and writes the report."""

from __future__ import annotations

from itertools import chain
from typing import Any

from ..module_utils.packing import checksum, pack
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, finish_run, output_directory, summary_result, write_here
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_plan import CHECK, PINGS
from ..plugin_utils.check.pings import check_pings
from ..plugin_utils.check.report import JSON_NAME, PAGE_NAME, as_json, headline, make_report, render
from ..plugin_utils.check.waivers import apply_waivers
from ..plugin_utils.findings import MOST_IN_REPORT, Finding, cap_repeats, error

_MOST_LINES = 30


class ActionModule(Action, connects=False):
    ARGUMENTS = {**PLAN_ARGUMENT, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options["plan"])
        checked = store.get(CHECK)
        pings = []
        for server in checked.servers:
            pings += store.get_list(PINGS, server["name"])
        found = cap_repeats(chain(checked.findings, check_pings(pings)), MOST_IN_REPORT)
        findings, waived = apply_waivers(found, checked.waived_rules, checked.refused_jobs)

        directory = output_directory(options["output_dir"])
        report = make_report(findings, waived, checked.servers, pings)
        # The page is written first, so that report.json does not say ok after a run that fails for the page.
        failures = self._write(f"{directory}/{PAGE_NAME}", render(report))
        if failures:
            report = make_report(failures + findings, waived, checked.servers, pings)
        failures += self._write(f"{directory}/{JSON_NAME}", as_json(report))

        findings = failures + findings
        remaining = finish_run(Play(self, task_vars), store, checked.results, findings, _MOST_LINES)
        where = "check mode writes no report" if self.check_mode else f"the report: {directory}/{PAGE_NAME}"
        # The report is the check's output, not a change to the cluster.
        return {"changed": False, **summary_result([headline(report), where], remaining, _MOST_LINES)}

    def _write(self, path: str, content: bytes) -> list[Finding]:
        digest = checksum(content)
        desired = {"path": path, "checksum": digest, "mode": "0644"}
        (outcome,) = write_here([desired], {digest: pack(content)}, self.check_mode, diff_mode=False)
        return [error("write-failed", outcome["error"], "")] if "error" in outcome else []
