"""Ends a check: judges the pings, and writes the report."""

from __future__ import annotations

import json
from typing import Any

from ..module_utils.packing import checksum, pack
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, finish_run, output_directory, summary_result, write_here
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_plan import CHECK, PINGS
from ..plugin_utils.check.pings import check_pings
from ..plugin_utils.check.report import headline, make_report, render
from ..plugin_utils.check.waivers import apply_waivers
from ..plugin_utils.findings import Finding, error

_MOST_LINES = 30


class ActionModule(Action, connects=False):
    ARGUMENTS = {**PLAN_ARGUMENT, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options["plan"])
        checked = store.get(CHECK)
        pings = []
        for server in checked.servers:
            pings += store.get_list(PINGS, server["name"])
        found = [*checked.findings, *check_pings(pings)]
        kept, waived = apply_waivers(found, checked.waived_rules, checked.refused_jobs)
        report = make_report(kept, waived, checked.servers, pings)

        directory = output_directory(options["output_dir"])
        findings = self._write(report, directory) + kept
        remaining = finish_run(Play(self, task_vars), store, checked.results, findings, _MOST_LINES)
        where = "check mode writes no report" if self.check_mode else f"the report: {directory}/report.html"
        # The report is the check's output, not a change to the cluster.
        return {"changed": False, **summary_result([headline(report), where], remaining, _MOST_LINES)}

    def _write(self, report: dict[str, Any], directory: str) -> list[Finding]:
        files = {"report.json": (json.dumps(report, indent=1) + "\n").encode(), "report.html": render(report)}
        desired, contents = [], {}
        for name, content in files.items():
            digest = checksum(content)
            desired.append({"path": f"{directory}/{name}", "checksum": digest, "mode": "0644"})
            contents[digest] = pack(content)
        outcomes = write_here(desired, contents, self.check_mode, diff_mode=False)
        return [error("write-failed", outcome["error"], "") for outcome in outcomes if "error" in outcome]
