"""Ends a check: diagnoses the pings, writes the report, and sets the exit status."""

from __future__ import annotations

import json
import os
from typing import Any

from ..module_utils.lists import words
from ..module_utils.packing import checksum, pack
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import verdict, write_here
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.check.pings import Ping, check_pings
from ..plugin_utils.check.report import headline, make_report, render
from ..plugin_utils.findings import Finding, error

_MOST_LINES = 30


class ActionModule(Action):
    ARGUMENTS = {
        "plan": {"type": "str", "required": True},
        "output_dir": {"type": "path", "required": True},
        "waived_rules": {"type": "list", "elements": "str", "default": []},
    }
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options["plan"])
        servers = store.get("servers")
        pings = [Ping(**ping) for server in servers for ping in store.get("pings", server["name"]) or ()]
        findings = [*(Finding(**one) for one in store.get("findings")), *check_pings(pings)]
        report = make_report(findings, [rule.lower() for rule in words(options["waived_rules"])], servers, pings)
        directory = os.path.abspath(options["output_dir"])
        files = {"report.json": (json.dumps(report, indent=1) + "\n").encode(), "report.html": render(report)}
        desired = [
            {"path": f"{directory}/{name}", "checksum": checksum(data), "mode": "0644"} for name, data in files.items()
        ]
        outcomes = write_here(
            desired, {checksum(data): pack(data) for data in files.values()}, bool(self._task.check_mode), False
        )
        shown = [Finding(**one) for one in report["findings"]]
        shown[:0] = [error("write-failed", outcome["error"], "") for outcome in outcomes if "error" in outcome]
        where = "check mode writes no report" if self._task.check_mode else f"the report: {directory}/report.html"
        # The report is the check's output, not a change to the cluster.
        return {"changed": False, **verdict([headline(report), where], shown, _MOST_LINES)}
