"""The first step of `check`: applies every rule to what discovery found, and chooses the pings to send."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import JobServer, Member, Server, resolve_job_server
from ..findings import MOST_IN_REPORT, Finding, cap_repeats, error, errors, join_names, warning
from ..jobs.job import DEFAULT_JOB
from ..launch.planning import PortClaim, claim_ports
from ..plan.plan import ABSENT, SKIPPED, Plan
from ..rules import rule
from . import chip_health_rules, port_rules, server_rules
from .drift import check_drift
from .fabrics import Fabric, find_fabrics
from .health_readings import NpuReading, npu_readings, previous_servers, with_failed_queries
from .link_health_rules import check_links
from .maintenance import nothing_checked, without_maintenance
from .operator_rules import ChecksumOf, check_operators
from .pings import Ping, plan_pings


@dataclass(frozen=True)
class CheckResult:
    """`refused_jobs` are those that bringup would refuse for a fault, so that their files were not compared."""

    findings: list[Finding]
    pings: list[Ping]
    refused_jobs: list[str]


def check_servers(
    servers: Mapping[str, Server],
    plan: Plan,
    idle: bool,
    pings: str,
    checksum_of: ChecksumOf,
    previous: Mapping[str, Any] | None = None,
) -> CheckResult:
    """`idle` means that no job should be running. `pings` is sample, all or none.

    `previous` is the last report, from which the error counters' growth is taken.
    """
    job_servers, unreadable = _resolve_servers(servers)
    job_hosts = []
    for job in plan.declared:
        job_hosts.append([member.host for member in job.members])
    fabrics = find_fabrics(job_servers, servers, job_hosts)
    groups = server_rules.software_groups(job_servers, fabrics)
    has_roce = any(server.generation in ROCE_GENERATIONS for server in job_servers.values())
    from_planner = list(without_maintenance(_planner_findings(plan, servers, has_roce, idle), servers))
    before = previous_servers(previous)
    readings = {name: npu_readings(servers[name], before.get(name)) for name in job_servers}

    from_rules = chain(
        unreadable,
        _check_each_server(job_servers, servers, plan, idle),
        _check_health(job_servers, servers, readings, fabrics, idle),
        _check_tensor_parallel(plan, job_servers),
        _check_between_servers(fabrics, groups),
        check_operators(servers, groups, checksum_of),
    )
    found = chain(
        with_failed_queries(_each_once(from_rules, from_planner), servers, readings),
        _unchecked_jobs(plan, servers),
        check_drift(plan, servers),
    )
    findings = cap_repeats(without_maintenance(found, servers), MOST_IN_REPORT)
    if not job_servers and not any(rule(finding.rule).is_unknown for finding in errors(findings)):
        findings.append(nothing_checked(servers))

    planned_pings = []
    try:
        if pings != "none":
            planned_pings = plan_pings(fabrics, all_pairs=pings == "all")
    except AscendError as refusal:
        findings.append(error("too-many-pings", str(refusal), ""))
        planned_pings = plan_pings(fabrics, all_pairs=False)
    refused_jobs = dict.fromkeys(finding.job for finding in errors(from_planner) if finding.job)
    return CheckResult(findings, _without_hung_sources(planned_pings, readings), list(refused_jobs))


def _check_each_server(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], plan: Plan, idle: bool
) -> Iterator[Finding]:
    claims = _port_claims(plan)
    for name, job_server in job_servers.items():
        for server_rule in server_rules.RULES:
            yield from server_rule(job_server, servers[name])
        if idle:
            yield from server_rules.check_idle(job_server, servers[name], claims.get(name, []))


def _check_health(
    job_servers: Mapping[str, JobServer],
    servers: Mapping[str, Server],
    readings: Mapping[str, list[NpuReading]],
    fabrics: list[Fabric],
    idle: bool,
) -> Iterator[Finding]:
    for name, job_server in job_servers.items():
        yield from chip_health_rules.check_chips(job_server, servers[name], readings[name], idle)
    yield from chip_health_rules.check_pcie(readings.values())
    for fabric in fabrics:
        for job_server in fabric.job_servers:
            yield from check_links(readings[job_server.name], fabric.has_several_servers)


def _check_tensor_parallel(plan: Plan, job_servers: Mapping[str, JobServer]) -> Iterator[Finding]:
    for job in plan.jobs:
        if job.job_files:
            for place in job.job_files.places:
                if place.job_server.name in job_servers:
                    yield from chip_health_rules.check_tensor_parallel(place)


def _without_hung_sources(pings: list[Ping], readings: Mapping[str, list[NpuReading]]) -> list[Ping]:
    """Where hccn_tool has hung, which is reported, a ping would only wait for a second time-out."""
    hung = {(one.host, one.id) for one in chain.from_iterable(readings.values()) if one.hccn_tool_hung}
    return [ping for ping in pings if (ping.host, ping.device) not in hung]


def _check_between_servers(fabrics: list[Fabric], groups: list[list[JobServer]]) -> Iterator[Finding]:
    yield from server_rules.check_addresses(fabrics)
    for group in groups:
        yield from server_rules.check_versions(group)
    for fabric in fabrics:
        yield from server_rules.check_unread_addresses(fabric)
        for port_rule in port_rules.RULES:
            yield from port_rule(fabric)


def _resolve_servers(servers: Mapping[str, Server]) -> tuple[dict[str, JobServer], list[Finding]]:
    """Each server of this run with all of its NPUs, and the reasons why some could not be read."""
    job_servers = {}
    findings = []
    for server in servers.values():
        if not server.in_run:
            continue
        job_server, problems = resolve_job_server(Member(server.name), server, for_table=False)
        if job_server:
            job_servers[server.name] = job_server
        for problem in problems:
            # A server without NPUs is a fault only in a job, and the planner reports that.
            if problem.rule != "no-npu":
                findings.append(problem)
    return job_servers, findings


def _port_claims(plan: Plan) -> dict[str, list[PortClaim]]:
    """The ports that the jobs need, by server."""
    claims: dict[str, list[PortClaim]] = {}
    for job in plan.jobs:
        if job.job_files:
            for claim in claim_ports(job.job_files.places):
                claims.setdefault(claim.host, []).append(claim)
    return claims


def _unchecked_jobs(plan: Plan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    """The jobs that --limit cuts in two."""
    for job in plan.jobs:
        outside = [host for host in job.members if not servers[host].in_run]
        if not outside or job.outcome in (ABSENT, SKIPPED):
            continue
        message = f"These servers are outside --limit, and were not checked, compared or pinged: {join_names(outside)}."
        if any(servers[host].facts is None for host in outside):
            message += " Without their cached facts, the job's files were not checked on any server."
        yield warning("not-checked", message, "Run without --limit.", job=job.name)


def _planner_findings(plan: Plan, servers: Mapping[str, Server], has_roce: bool, idle: bool) -> Iterator[Finding]:
    """Why bringup would refuse or warn, without what is no fault in a check, and what `_unchecked_jobs` says."""
    outside_limit = {name for name, server in servers.items() if not server.in_run and server.facts is None}
    for finding in plan.findings:
        if finding.host in outside_limit or finding.rule == "cached-facts":
            continue
        if finding.rule == "memory-not-free" and not idle:
            continue
        if rule(finding.rule).is_about_table and finding.job == DEFAULT_JOB and not has_roce:
            continue
        yield finding


def _each_once(from_rules: Iterable[Finding], from_planner: Iterable[Finding]) -> Iterator[Finding]:
    """All of `from_rules`, and then what the planner adds to them."""
    reported = set()
    for finding in from_rules:
        reported.add((finding.rule, finding.host, finding.device))
        if finding.rule == "missing-card":
            reported.add(("fewer-npus", finding.host, None))
        yield finding
    for finding in from_planner:
        if finding.host is None or (finding.rule, finding.host, finding.device) not in reported:
            yield finding
