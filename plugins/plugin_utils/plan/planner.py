"""Plans every job before anything is written. A job with an error gets no files, and the others go ahead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ...module_utils.held_tables import TABLE_NAME
from ..findings import Finding, counted, error, errors, listed, warning
from ..jobs.declarations import chosen_names, read_jobs
from ..jobs.job import Job
from ..jobs.overlaps import check_overlaps
from ..jobs.reader import Select
from ..rank_table.repair import serialise
from ..rank_table.values import repeats
from .changes import describe_moves, find_leftovers
from .destinations import check_destinations
from .example import suggest_jobs
from .server import Server
from .tables import PlannedTable, plan_table


@dataclass(frozen=True)
class PlannedFile:
    """A file in a job's folder. Content of None removes it."""

    name: str
    content: bytes | None
    owner: str | None = None
    group: str | None = None
    mode: str | None = None


@dataclass(frozen=True)
class JobPlan:
    """`files` is keyed by server, and `copies` go to the controller. A refused job has neither."""

    name: str
    outcome: str
    files: Mapping[str, list[PlannedFile]] = field(default_factory=dict)
    copies: list[PlannedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    jobs: list[JobPlan]
    findings: list[Finding]


def make_plan(servers: Mapping[str, Server], select: Select) -> Plan:
    """Raises AscendError only where no job can be told from the variables."""
    variables = {name: server.variables for name, server in servers.items()}
    declared = read_jobs(variables, select)
    chosen = chosen_names(variables, declared)
    overlaps = list(check_overlaps(declared.jobs))
    plans = [JobPlan(name, "refused") for name in declared.faulty if name in chosen]
    findings = [finding for plan in plans for finding in declared.faulty[plan.name]]
    jobs = [job for job in declared.jobs if job.name in chosen]
    for job in jobs:
        if not any(servers[member.host].in_run for member in job.members):
            plans.append(JobPlan(job.name, "passed over, since none of its servers is within --limit"))
            continue
        if job.state == "absent":
            plan, found = _remove(job, servers)
        else:
            plan, found = _write(job, servers, [one for one in overlaps if one.job == job.name], declared.implicit)
        plans.append(plan)
        findings += [replace(finding, job=job.name) for finding in found]
    findings += [*_idle_failures(jobs, servers), *_shared_ports(jobs)]
    return Plan(plans, [*findings, *find_leftovers(declared, chosen, servers)])


def _write(
    job: Job, servers: Mapping[str, Server], overlaps: list[Finding], implicit: bool
) -> tuple[JobPlan, list[Finding]]:
    planned = plan_table(job, servers)
    findings = [*overlaps, *planned.findings, *check_destinations(job, servers)]
    if planned.table is None or errors(findings):
        return JobPlan(job.name, "refused"), [*findings, *(suggest_jobs(planned) if implicit else ())]
    cached = [member.host for member in job.members if not servers[member.host].in_run]
    if cached:
        message = f"These servers are outside --limit, so their cached facts were used: {listed(cached)}."
        findings.append(warning("cached-facts", message, "They get no table; if it changed, run without --limit."))
    content = serialise(planned.table)
    files = {
        member.host: [PlannedFile(TABLE_NAME, content, member.owner, member.group, job.mode)]
        for member in job.members
        if servers[member.host].in_run
    }
    notes = list(describe_moves(job, planned.seats, servers))
    return JobPlan(job.name, _size(planned), files, [PlannedFile(TABLE_NAME, content, mode=job.mode)], notes), findings


def _size(planned: PlannedTable) -> str:
    table = planned.table or {}
    ranks = counted(sum(len(seat.devices) for seat in planned.seats), "rank")
    pods = f" in {counted(len(table['super_pod_list']), 'super pod')}" if "super_pod_list" in table else ""
    servers = counted(len(planned.seats), f"{planned.seats[0].generation.upper()} server")
    return f"{ranks} on {servers}{pods}, table version {table['version']}"


def _remove(job: Job, servers: Mapping[str, Server]) -> tuple[JobPlan, list[Finding]]:
    """Without `hosts`, the job's files go from wherever they are, and a dead server may never have had them."""
    members = [servers[member.host] for member in job.members]
    report = error if job.names_hosts else warning
    findings = [
        report("server-failed", f"The job's files cannot be removed. {server.problem}", "", host=server.name)
        for server in members
        if server.in_run and server.facts is None
    ]
    gone = [PlannedFile(TABLE_NAME, None)]
    files = {server.name: gone for server in members if server.in_run and job.name in server.held}
    whole = all(server.in_run for server in members) and not errors(findings)
    return JobPlan(job.name, "absent", files, gone if whole else []), findings


def _idle_failures(jobs: list[Job], servers: Mapping[str, Server]) -> Iterator[Finding]:
    used = {member.host for job in jobs for member in job.members}
    for server in servers.values():
        if server.in_run and server.facts is None and server.name not in used:
            yield warning(
                "server-failed", f"No job of this run holds the server. {server.problem}", "", host=server.name
            )


def _shared_ports(jobs: list[Job]) -> Iterator[Finding]:
    claims = [
        (member.host, job.host_port + npu, job.name)
        for job in jobs
        if job.host_port
        for member in job.members
        for npu in member.devices or ()
    ]
    clashes = {(host, job, rival): port for (host, port, job), (*_, rival) in repeats(claims, lambda claim: claim[:2])}
    for (host, job, rival), port in clashes.items():
        message = f"Job {rival} uses host port {port} here too."
        yield warning("duplicate-host-port", message, "Give both jobs the same host_port.", job=job, host=host)
