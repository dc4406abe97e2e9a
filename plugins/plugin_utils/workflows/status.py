"""The playbook status: asks every server for its runs, and says what state each job is in."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence

from ..findings import Finding, RefusedError, error, errors, join_names, warning
from ..jobs.declarations import describe_unknown_job
from ..jobs.job import JobChoice
from ..orders import Answer, Order
from ..reports.summary import NextStep, Result
from ..runs import DEGRADED, FAILED, NEVER, STOPPED, JobStatus, ServerRuns, job_status, status_table
from .play import Play
from .workflow import Answers, Round, Step, Workflow


class Status(Workflow):
    def begin(self) -> Step:
        self._choice = self.play.job_choice()
        orders = {
            host: Order("runs.read", {"log_dir": self.play.setting("log_dir", host)}) for host in self.play.in_run
        }
        return Round("reading the jobs' state", orders, self._report)

    def _report(self, answers: Answers) -> Step:
        servers, in_maintenance = runs_by_server(self.play, answers), self.play.in_maintenance()
        jobs, findings = job_statuses(self._choice, servers, in_maintenance)
        findings += write_status(self.play, jobs)
        if errors(findings):
            raise RefusedError("The status cannot be given.", findings)
        for host in self.play.in_run:
            if servers[host].problem and host not in in_maintenance:
                findings.append(warning("server-failed", servers[host].problem, "", host=host))
        for job in jobs:
            for host in job.runs:
                if host in in_maintenance and job.runs[host].is_active:
                    message = "The server is in maintenance, and the job still runs on it."
                    findings.append(warning("server-maintenance", message, "Stop the job.", job=job.name, host=host))
            for host, problem in job.problems.items():
                if not servers[host].problem:
                    findings.append(warning("server-failed", problem, "", job=job.name, host=host))
        lines = status_table(jobs)
        if in_maintenance:
            lines.append(f"in maintenance: {join_names(sorted(in_maintenance))}")
        return Result(lines, findings, published=states_of(jobs), next_step=self._next_step(jobs))

    def _next_step(self, jobs: Sequence[JobStatus]) -> NextStep | None:
        """A job that runs, or that has succeeded, needs nothing."""
        broken = [job.name for job in jobs if job.state in (FAILED, DEGRADED)]
        if broken:
            return NextStep("to find the cause", "diagnose", broken)
        idle = [job.name for job in jobs if job.state in (NEVER, STOPPED) and self._choice.members.get(job.name)]
        return NextStep("to see whether the idle jobs can start", "check") if idle else None


def runs_in(answer: Answer) -> ServerRuns:
    if answer.failure:
        return ServerRuns(problem=answer.problem("Reading the server's runs"), time=answer.time)
    return ServerRuns.from_answer(answer.values["runs"], answer.time)


def runs_by_server(play: Play, answers: Answers) -> dict[str, ServerRuns]:
    outside_limit = ServerRuns(problem="The server is outside --limit.")
    return {host: runs_in(answers[host]) if host in answers else outside_limit for host in play.variables}


def job_statuses(
    choice: JobChoice, servers: Mapping[str, ServerRuns], in_maintenance: set[str]
) -> tuple[list[JobStatus], list[Finding]]:
    """Of the named jobs. Without names, of the declared ones, and of any other that runs."""
    have_run: set[str] = set()
    active: set[str] = set()
    for server in servers.values():
        have_run.update(server.runs)
        active.update(name for name, run in server.runs.items() if run.is_active)
    jobs, findings = [], []
    for name in choice.named or dict.fromkeys([*choice.members, *sorted(active)]):
        if name in choice.members or name in have_run:
            jobs.append(_status(name, choice.members.get(name, []), servers, in_maintenance))
        else:
            findings.append(error("no-plan", describe_unknown_job(name, choice.members), ""))
    return [job for job in jobs if job.runs or job.name not in choice.absent or choice.named], findings


def write_status(play: Play, jobs: Sequence[JobStatus]) -> list[Finding]:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    files = {}
    for job in jobs:
        files[f"{job.name}/status.json"] = (json.dumps({**job.as_dict(), "time": now}, indent=1) + "\n").encode()
    return play.output.write(files)


def states_of(jobs: Sequence[JobStatus]) -> dict[str, dict[str, str]]:
    """What the published result says of each job."""
    return {job.name: {"state": job.state} for job in jobs}


def _status(name: str, members: list[str], servers: Mapping[str, ServerRuns], in_maintenance: set[str]) -> JobStatus:
    """A server in maintenance is left out if the job's last run is complete without it."""
    if in_maintenance.intersection(members):
        without = job_status(name, [host for host in members if host not in in_maintenance], servers)
        if without.runs and all(len(without.runs) >= run.server_count for run in without.runs.values()):
            return without
    return job_status(name, members, servers)


WORKFLOW = Status
