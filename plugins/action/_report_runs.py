"""Ends stop and status: prints the jobs' states, and writes their status.json."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import OUTPUT_ARGUMENT, finish_run, start_run, summary_result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_runs import (
    OUTSIDE_LIMIT,
    STOPPED,
    STOPS,
    Acted,
    acted_by,
    job_results,
    runs_in,
    seen_by,
    write_status,
)
from ..plugin_utils.findings import Finding, RefusedError, error, errors, join_names, plural, warning
from ..plugin_utils.jobs.declarations import describe_unknown_job
from ..plugin_utils.jobs.job import JobChoice
from ..plugin_utils.runs import JobStatus, ServerRuns, job_status, status_table


class ActionModule(Action, connects=False):
    """With `plan`, it ends a stop."""

    ARGUMENTS = {"plan": {"type": "str"}, **OUTPUT_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play = Play(self, task_vars)
        choice = play.job_choice()
        if options["plan"]:
            return self._end_stop(play, Store(options["plan"]), choice, options["output_dir"])
        servers = dict.fromkeys(choice.hosts, OUTSIDE_LIMIT)
        for host, result in play.results("_ascend_runs", play.hosts).items():
            servers[host] = runs_in(result)
        jobs, findings = _statuses(choice, servers)
        findings += write_status(jobs, options["output_dir"], self.check_mode)
        if errors(findings):
            raise RefusedError("The status cannot be given.", findings)
        for host in play.hosts:
            if servers[host].problem:
                findings.append(warning("server-failed", servers[host].problem, "", host=host))
        for job in jobs:
            for host, problem in job.problems.items():
                if not servers[host].problem:
                    findings.append(warning("server-failed", problem, "", job=job.name, host=host))
        return {"changed": False, **summary_result(status_table(jobs), findings)}

    def _end_stop(self, play: Play, store: Store, choice: JobChoice, output_dir: str | None) -> Result:
        servers = seen_by(store, choice.hosts, play.hosts)
        acted = acted_by(store, STOPPED, play.hosts)
        ordered = store.get(STOPS).jobs
        jobs, findings = _statuses(choice, servers)
        lines = []
        for job in jobs:
            if job.name not in ordered:
                fix = f"To stop it, set ascend_only_jobs={job.name}."
                findings.append(warning("job-running", "The job runs, but is not declared.", fix, job=job.name))
                continue
            findings.extend(_not_stopped(job, acted, play.hosts))
            count = sum(job.name in one.changed for one in acted.values())
            verb = "would stop" if self.check_mode else "stopped"
            lines.append(
                f"{job.name}: {verb} on {plural(count, 'server')}" if count else f"{job.name}: nothing to stop"
            )
        findings += write_status(jobs, output_dir, self.check_mode)
        start_run(play, store, {}, "error", list(acted))
        remaining = finish_run(play, store, job_results(choice.members), findings)
        return {"changed": False, **summary_result(lines, remaining)}


def _statuses(choice: JobChoice, servers: Mapping[str, ServerRuns]) -> tuple[list[JobStatus], list[Finding]]:
    """Of the named jobs. Without names, of the declared ones, and of any other that runs."""
    have_run: set[str] = set()
    active: set[str] = set()
    for server in servers.values():
        have_run.update(server.runs)
        active.update(name for name, run in server.runs.items() if run.is_active)
    jobs, findings = [], []
    for name in choice.named or dict.fromkeys([*choice.members, *sorted(active)]):
        if name in choice.members or name in have_run:
            jobs.append(job_status(name, choice.members.get(name, []), servers))
        else:
            findings.append(error("no-plan", describe_unknown_job(name, choice.members), ""))
    return [job for job in jobs if job.runs or job.name not in choice.absent or choice.named], findings


def _not_stopped(job: JobStatus, acted: Mapping[str, Acted], in_run: list[str]) -> Iterator[Finding]:
    outside = set(job.hosts).difference(in_run)
    for host in job.hosts:
        cause = acted[host].failures.get(job.name) if host in acted else job.problems.get(host)
        if cause and host not in outside:
            yield error(
                "stop-failed", f"The job may still run here. {cause}", "Then run stop again.", job=job.name, host=host
            )
    if outside:
        message = f"The job is not stopped on the servers outside --limit: {join_names(sorted(outside))}."
        yield warning("not-checked", message, "", job=job.name)
