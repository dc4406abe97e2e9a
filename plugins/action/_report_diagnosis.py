"""Ends a diagnosis: prints each job's cause, and writes its reports and its support bundle."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..module_utils.packing import checksum, pack
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.output import (
    NOT_WRITTEN,
    OUTPUT_ARGUMENT,
    last_result,
    output_directory,
    skips_output,
    write_here,
)
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_diagnosis import EVIDENCE, SELECTION, share_key
from ..plugin_utils.cluster import Server
from ..plugin_utils.diagnosis.evidence import ServerEvidence
from ..plugin_utils.diagnosis.job_diagnosis import diagnose_job
from ..plugin_utils.diagnosis.report import JSON_NAME, PAGE_NAME, make_report, terminal_lines
from ..plugin_utils.diagnosis.support_bundle import BUNDLE_NAME, make_bundle
from ..plugin_utils.findings import suggestion
from ..plugin_utils.reports.pages import as_json, diagnosis_page


class ActionModule(Action, connects=False):
    ARGUMENTS = {**PLAN_ARGUMENT, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options["plan"])
        selection = store.get(SELECTION)
        servers = _evidence(store, selection.hosts, Play(self, task_vars))
        lines: list[str] = []
        failures: list[str] = []
        unread = []
        published = {}
        skipped = skips_output(options["output_dir"])
        for job in selection.jobs:
            diagnosis = diagnose_job(job, servers, selection.in_maintenance)
            if not diagnosis.hosts:
                unread.append(job.name)
                nearest = suggestion(job.name, set(selection.declared) - {job.name})
                lines.append(f"{job.name}: no server has such a job, or a run of it. {nearest}".rstrip())
                continue
            if not diagnosis.has_evidence:
                unread.append(job.name)
            report = make_report(diagnosis, selection.secrets)
            cause = report["findings"][0]["rule"] if diagnosis.causes else None
            published[job.name] = {"state": report["state"], "cause": cause}
            files = {JSON_NAME: as_json(report), PAGE_NAME: diagnosis_page(report)}
            if selection.with_bundle:
                key = share_key(job.name)
                shares = ((host, store.get(key, host) if store.has(key, host) else None) for host in diagnosis.hosts)
                files[BUNDLE_NAME] = make_bundle(job.name, files, shares)
            directory = os.path.join(output_directory(options["output_dir"]), job.name)
            write_failures = [] if skipped else self._write(directory, files)
            failures += write_failures
            lines += terminal_lines(report)
            if diagnosis.has_evidence and not write_failures and not skipped:
                lines += self._where(directory, selection.with_bundle)
        if skipped:
            lines.append(NOT_WRITTEN)

        if len(unread) == len(selection.jobs) or (unread and selection.is_named):
            failures.append(
                f"There is no log to read for {', '.join(unread) or 'any job'}. "
                "For a job that the playbook start did not start, ascend_log_paths must name its logs."
            )
        # The reports are the diagnosis's output, not a change to the cluster.
        result = last_result(self, task_vars, lines, failure=" ".join(failures), published=published)
        return {"changed": False, **result}

    def _write(self, directory: str, files: Mapping[str, bytes]) -> list[str]:
        """Returns the errors. The files quote logs, which not every user of the controller may read."""
        desired, contents = [], {}
        for name, content in files.items():
            mode = "0600" if name == BUNDLE_NAME else "0640"
            desired.append({"path": f"{directory}/{name}", "checksum": checksum(content), "mode": mode})
            contents[checksum(content)] = pack(content)
        outcomes = write_here(desired, contents, self.check_mode, diff_mode=False)
        return [outcome["error"] for outcome in outcomes if "error" in outcome]

    def _where(self, directory: str, with_bundle: bool) -> list[str]:
        if self.check_mode:
            return ["  Check mode writes no report."]
        lines = [f"  Report: {directory}/{PAGE_NAME}"]
        if with_bundle:
            lines.append(f"  Bundle: {directory}/{BUNDLE_NAME}; review it before you send it")
        return lines


def _evidence(store: Store, hosts: list[str], play: Play) -> dict[str, ServerEvidence]:
    """For every server of the play. One that answered, but has nothing of the jobs, has no problem."""
    in_run = set(play.hosts)
    servers = {}
    for host in hosts:
        if store.has(EVIDENCE, host):
            servers[host] = store.get(EVIDENCE, host)
        elif host not in in_run:
            servers[host] = ServerEvidence(Server(host, None, "The server is outside --limit.", in_run=False))
        else:
            problem = "" if host in play.active_hosts else "The server left the play."
            servers[host] = ServerEvidence(Server(host, None, problem))
    return servers
