"""What a run means for each server: which of its jobs are ready, and which findings fail it."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..cluster import JobServer, Server, table_path
from ..findings import ERROR, WARNING, Finding, errors
from .plan import ABSENT, REFUSED, SKIPPED, JobPlan, Plan

# For each value of ascend_fail_on, the severities that fail a run.
FAILING_SEVERITIES = {"error": (ERROR,), "warning": (ERROR, WARNING), "never": ()}
# Only warnings, but the job cannot start.
_NOT_READY_RULES = ("not-brought-up", "outdated-table")
# Without a job or a server, these are about the controller's own files, which no job needs.
_CONTROLLER_RULES = ("write-failed", "export-refused")


@dataclass(frozen=True)
class JobPlace:
    """A server's place in a job. Where the plan does not tell them, `node_rank` and `devices` are None."""

    directory: str
    node_rank: int | None = None
    devices: frozenset[int] | None = None


@dataclass(frozen=True)
class JobResult:
    """`places` is keyed by server. `ready` is None where some of the job's servers were not checked."""

    name: str
    ready: bool | None
    places: Mapping[str, JobPlace]


@dataclass(frozen=True)
class Failure:
    """Why a server fails: for the findings that it prints itself, or for those that `printed_by` prints."""

    findings: list[Finding] = field(default_factory=list)
    printed_by: str | None = None


def planned_results(plan: Plan, servers: Mapping[str, Server]) -> list[JobResult]:
    """How ready each job will be if the plan is carried out without a fault."""
    results = []
    for job in plan.jobs:
        if job.outcome in (ABSENT, SKIPPED):
            continue
        ready: bool | None = job.outcome != REFUSED
        if ready and not all(servers[host].in_run for host in job.members):
            ready = None
        results.append(JobResult(job.name, ready, _places(job, servers)))
    return results


def _places(job: JobPlan, servers: Mapping[str, Server]) -> dict[str, JobPlace]:
    job_servers: Sequence[JobServer] = job.job_files.job_servers if job.job_files else []
    has_ranks = job.outcome != REFUSED and job.job_files is not None and job.job_files.table is not None
    places = {host: JobPlace(_directory(servers[host], job.name)) for host in job.members}
    for rank, server in enumerate(job_servers):
        directory = places[server.name].directory
        places[server.name] = JobPlace(directory, rank if has_ranks else None, frozenset(server.devices))
    return places


def _directory(server: Server, job: str) -> str:
    if server.directory_paths:
        return server.directory_path(job)
    return posixpath.dirname(table_path(server, job))


def host_results(jobs: Sequence[JobResult], findings: Sequence[Finding], hosts: Collection[str]) -> dict[str, Any]:
    """The value of ansible_facts.ascend_result for each host."""
    ok = not errors(findings)
    obstacles = [finding for finding in findings if finding.severity == ERROR or finding.rule in _NOT_READY_RULES]
    unchecked = {finding.job for finding in findings if finding.rule == "not-checked"}
    results: dict[str, Any] = {host: {"ok": ok, "jobs": {}} for host in hosts}
    for job in jobs:
        ready = None if job.name in unchecked else job.ready
        if any(_concerns(finding, job) for finding in obstacles):
            ready = False
        for host, place in job.places.items():
            if host in results:
                own = {"ready": ready, "directory": place.directory, "node_rank": place.node_rank}
                results[host]["jobs"][job.name] = own
    return results


def _concerns(finding: Finding, job: JobResult) -> bool:
    if finding.job:
        return finding.job == job.name
    if not _named_hosts(finding):
        return finding.rule not in _CONTROLLER_RULES
    for host in _named_hosts(finding):
        place = job.places.get(host)
        if place and (finding.device is None or place.devices is None or finding.device in place.devices):
            return True
    return False


def _named_hosts(finding: Finding) -> Sequence[str]:
    return finding.hosts or ([finding.host] if finding.host else [])


def assign_failures(
    findings: Sequence[Finding], jobs: Sequence[JobResult], hosts: Sequence[str], failed_before: Collection[str]
) -> dict[str, Failure]:
    """Decides which of `hosts` fail for these findings, so that Ansible's recap points at the right ones.

    A finding fails the servers that it names. One that names none of `hosts` fails its job's servers, or all without a
    job; but not if one of these fails anyway, which is then the likely cause. Each finding is printed by one server.
    """
    can_fail = dict.fromkeys(hosts)
    failures: dict[str, Failure] = {}

    def fail(names: Sequence[str], finding: Finding) -> None:
        first = failures.get(names[0], Failure())
        first.findings.append(finding)
        failures[names[0]] = replace(first, printed_by=None)
        for name in names[1:]:
            failures.setdefault(name, Failure(printed_by=names[0]))

    unassigned = []
    for finding in findings:
        named = [host for host in _named_hosts(finding) if host in can_fail]
        if named:
            fail(named, finding)
        elif finding.host not in failed_before:
            unassigned.append(finding)

    members = {job.name: job.places for job in jobs}
    for finding in unassigned:
        suspects = list(members.get(finding.job or "") or [*hosts, *failed_before])
        failing = [host for host in suspects if host in failures]
        candidates = [host for host in suspects if host in can_fail] or hosts
        if failing:
            fail(failing[:1], finding)
        elif candidates and not any(host in failed_before for host in suspects):
            fail(candidates, finding)
    return failures
