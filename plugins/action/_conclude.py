"""Ends a run: writes the controller's copies, reports, and sets the exit status."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ..module_utils.errors import OTHER_RUN
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import verdict, write_here
from ..plugin_utils.ansible_api.play import Play, failure_of
from ..plugin_utils.ansible_api.store import PlanStore, StoredFile, StoredJob
from ..plugin_utils.findings import Finding, error, join_names, plural


class ActionModule(Action):
    ARGUMENTS = {"plan": {"type": "str", "required": True}, "output_dir": {"type": "path", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = PlanStore(options["plan"])
        summary, withheld = store.summary(), store.get("withheld") or ()
        configured = store.get("configured") or {"notes": [], "findings": []}
        findings = [*summary.findings, *(Finding(**one) for one in configured["findings"])]
        lines = [*summary.notes, *configured["notes"]]
        copies: list[dict[str, Any]] = []
        play = Play(self, task_vars)
        applied = play.results("_ascend_applied", {host for job in summary.jobs for host in job.due})
        confirmed = play.results("_ascend_confirmed", {host for job in summary.jobs for host in job.read_back})
        for job in summary.jobs:
            if job.name in withheld:
                lines.append(f"{job.name}: not written, since the NPU network of one of its servers failed")
                continue
            # A server's own failure to write says more than the reading back does.
            found = (*_read_back_failures(job, confirmed), *_write_failures(job, applied))
            failures = list({finding.host: finding for finding in found}.values())
            own = [] if job.hosts and len(failures) == len(job.hosts) else self._copy(job.copies, store, options)
            lines += [f"{job.name}: {line}" for line in self._describe(job, failures, applied)]
            lines += [f"{job.name}: on the controller: {one['path']}" for one in own if one["kept"]]
            findings, copies = findings + failures, copies + own
        exports = self._copy(summary.exports, store, options)
        lines += [f"on the controller: {one['path']}" for one in exports if one["kept"]]
        findings += [error("write-failed", one["error"], "") for one in copies + exports if "error" in one]
        return {
            "changed": any(one["changed"] for one in copies + exports),
            "diff": [entry for one in copies + exports for entry in one.get("diff", [])],
            **verdict(lines, findings),
        }

    def _copy(self, files: list[StoredFile], store: PlanStore, options: dict[str, Any]) -> list[dict[str, Any]]:
        directory = os.path.abspath(options["output_dir"])
        desired = [file.desired(os.path.join(directory, file.job, file.name), on_server=False) for file in files]
        contents = {file.checksum: store.packed(file.checksum) for file in files if file.checksum}
        outcomes = write_here(desired, contents, bool(self._task.check_mode), bool(self._task.diff))
        return [{**one, "kept": file.checksum and "error" not in one} for file, one in zip(files, outcomes)]

    def _describe(self, job: StoredJob, failures: list[Finding], applied: dict[str, Any]) -> Iterator[str]:
        yield from (job.outcome, *job.notes)
        failed = [finding.host for finding in failures]
        changed = sum(job.name in applied[host].get("changed_jobs", ()) for host in job.due)
        if job.hosts:
            verb = "would change" if self._task.check_mode else "changed"
            yield f"{verb} on {changed} of {plural(len(job.hosts), 'server')}"
        if failed and len(job.members) > 1 and not self._task.check_mode:
            yield f"do not start it: its files on {join_names(failed, len(failed))} may differ from the others"


def _write_failures(job: StoredJob, applied: dict[str, Any]) -> Iterator[Finding]:
    for host in job.due:
        if "failures" not in applied[host]:
            message = f"The files may not be written: {failure_of(applied[host])}."
            yield error("write-failed", message, "Put that right, and run again.", job=job.name, host=host)
        elif job.name in applied[host]["failures"]:
            yield error("write-failed", applied[host]["failures"][job.name], "", job=job.name, host=host)


def _read_back_failures(job: StoredJob, confirmed: dict[str, Any]) -> Iterator[Finding]:
    for host in job.read_back:
        if "differing" not in confirmed[host]:
            message = f"The files could not be read back: {failure_of(confirmed[host])}."
            yield error("write-unconfirmed", message, "Put that right, and run again.", job=job.name, host=host)
        elif job.name in confirmed[host]["differing"]:
            message = "Its files are not the planned ones: another run wrote them, or servers share the directory."
            yield error("write-unconfirmed", message, OTHER_RUN, job=job.name, host=host)
