"""Ends a run: writes the controller's copies, reports, and sets the exit status."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from ..module_utils.delivery import Delivery, Wanted
from ..module_utils.host import Host
from ..plugin_utils.controller.action import Action, Result
from ..plugin_utils.controller.cluster import failure_of
from ..plugin_utils.controller.host_variables import HostVariables
from ..plugin_utils.controller.plan_store import PlanStore, StoredJob
from ..plugin_utils.findings import ERROR, Finding, counted, error, errors, listed
from ..plugin_utils.plain import plain

# The variable in which the role registers each server's result of _apply.
_APPLIED = "_ascend_applied"


class ActionModule(Action):
    ARGUMENTS = {"plan": {"type": "str", "required": True}, "output_dir": {"type": "path", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = PlanStore(options["plan"])
        jobs, findings = store.summary()
        reader, alive = HostVariables(self._task, self._templar), set(task_vars["ansible_play_hosts"])
        hosts = {host for job in jobs for host in job.hosts}
        applied = {host: plain(reader.raw(host).get(_APPLIED)) for host in hosts & alive}
        summary, outcomes = [], []
        for job in jobs:
            failures = list(_write_failures(job, applied))
            copies = [] if job.hosts and len(failures) == len(job.hosts) else self._copy(job, store, options)
            findings += failures + [
                error("write-failed", one["error"], "", job=job.name) for one in copies if "error" in one
            ]
            summary += self._describe(job, failures, applied, copies)
            outcomes += copies
        for finding in findings:
            if finding.severity != ERROR:
                Display().warning(str(finding))
        result: Result = {
            "changed": any(outcome["changed"] for outcome in outcomes),
            "diff": [entry for outcome in outcomes for entry in outcome.get("diff", [])],
            "summary": summary,
            "_ansible_verbose_always": True,
        }
        faults = errors(findings)
        if faults:
            jobs_named = listed(dict.fromkeys(finding.job for finding in faults if finding.job))
            message = f"{counted(len(faults), 'error')}{f' in {jobs_named}' if jobs_named else ''}; see 'errors'."
            result.update(failed=True, msg=message, errors=list(map(str, faults)))
        return result

    def _copy(self, job: StoredJob, store: PlanStore, options: dict[str, Any]) -> list[dict[str, Any]]:
        folder = os.path.join(os.path.abspath(options["output_dir"]), job.name)
        contents = {file.checksum: store.packed(file.checksum) for file in job.copies if file.checksum}
        delivery = Delivery(Host(), contents, os.geteuid, bool(self._task.check_mode), bool(self._task.diff))
        wanted = [Wanted(**file.wanted(os.path.join(folder, file.name))) for file in job.copies]
        return [delivery.deliver(replace(one, for_hccl=False)) for one in wanted]

    def _describe(
        self, job: StoredJob, failures: list[Finding], applied: dict[str, Any], copies: list[dict[str, Any]]
    ) -> list[str]:
        lines = [job.outcome, *job.notes]
        failed = [finding.host for finding in failures]
        changed = sum(job.name in applied[host].get("changed_jobs", ()) for host in job.hosts if host not in failed)
        if job.hosts:
            verb = "would change" if self._task.check_mode else "changed"
            lines.append(f"{verb} on {changed} of {counted(len(job.hosts), 'server')}")
        if failed and len(failed) < len(job.hosts):
            lines.append(f"do not start it: its files on {listed(failed, len(failed))} may differ from the others")
        if job.outcome != "absent":
            lines += [f"the controller's copy: {one['path']}" for one in copies if "error" not in one]
        return [f"{job.name}: {line}" for line in lines]


def _write_failures(job: StoredJob, applied: dict[str, Any]) -> Iterator[Finding]:
    for host in job.hosts:
        result = applied.get(host) or {"msg": "the server left the play"}
        if "failures" not in result:
            message = f"The files were not written: {failure_of(result)}."
            yield error("write-failed", message, "Put that right, and run again.", job=job.name, host=host)
        elif job.name in result["failures"]:
            yield error("write-failed", result["failures"][job.name], "", job=job.name, host=host)
