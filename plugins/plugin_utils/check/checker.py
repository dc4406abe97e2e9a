"""The first step of `check`: applies every rule to what discovery found, and chooses the pings to send."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils.errors import AscendError
from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import JobServer, Member, Server, resolve_job_server
from ..findings import Finding, error, errors, warning
from ..jobs.job import DEFAULT_JOB
from ..launch.planning import PortClaim, claim_ports
from ..plan.plan import Plan
from . import port_rules, server_rules
from .drift import check_drift
from .fabrics import find_fabrics
from .pings import Ping, plan_pings

# The planner's reasons for making no rank table. They are not faults on hardware that has no use for one.
_NO_TABLE_RULES = ("no-npu-network", "unsupported-generation", "mixed-generations", "mixed-hardware", "fewer-npus")


@dataclass(frozen=True)
class CheckResult:
    """`refused_jobs` are those that bringup would refuse for a fault, so that their files were not compared."""

    findings: list[Finding]
    pings: list[Ping]
    refused_jobs: list[str]


def check_servers(servers: Mapping[str, Server], plan: Plan, idle: bool, pings: str) -> CheckResult:
    """`idle` means that no job should be running. `pings` is sample, all or none."""
    job_servers, findings = _resolve_servers(servers)
    job_hosts = []
    for job in plan.declared:
        job_hosts.append([member.host for member in job.members])
    fabrics = find_fabrics(job_servers, servers, job_hosts)
    claims = _port_claims(plan)

    for name, job_server in job_servers.items():
        for server_rule in server_rules.RULES:
            findings.extend(server_rule(job_server, servers[name]))
        if idle:
            findings.extend(server_rules.check_idle(job_server, servers[name], claims.get(name, [])))
    findings.extend(server_rules.check_addresses(fabrics))
    findings.extend(server_rules.check_versions(job_servers, servers, fabrics))
    for fabric in fabrics:
        for port_rule in port_rules.RULES:
            findings.extend(port_rule(fabric))

    outside_limit = {name for name, server in servers.items() if not server.in_run and server.facts is None}
    findings.extend(_unchecked_jobs(plan, outside_limit))
    has_roce = any(server.generation in ROCE_GENERATIONS for server in job_servers.values())
    from_planner = list(_planner_findings(plan, outside_limit, has_roce, idle))
    findings.extend(_not_yet_reported(from_planner, findings))
    findings.extend(check_drift(plan, servers))

    planned_pings = []
    try:
        if pings != "none":
            planned_pings = plan_pings(fabrics, all_pairs=pings == "all")
    except AscendError as refusal:
        findings.append(error("too-many-pings", str(refusal), ""))
        planned_pings = plan_pings(fabrics, all_pairs=False)
    refused_jobs = dict.fromkeys(finding.job for finding in errors(from_planner) if finding.job)
    return CheckResult(findings, planned_pings, list(refused_jobs))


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


def _unchecked_jobs(plan: Plan, outside_limit: set[str]) -> Iterator[Finding]:
    jobs = dict.fromkeys(finding.job for finding in plan.findings if finding.host in outside_limit)
    for job in jobs:
        message = "The job has servers outside --limit without cached facts, so its files were not checked."
        yield warning("not-checked", message, "Run without --limit.", job=job)


def _planner_findings(plan: Plan, outside_limit: set[str], has_roce: bool, idle: bool) -> Iterator[Finding]:
    """Why bringup would refuse or warn, without what is no fault in a check."""
    for finding in plan.findings:
        if finding.host in outside_limit:
            continue
        if finding.rule == "memory-not-free" and not idle:
            continue
        if finding.rule in _NO_TABLE_RULES and finding.job == DEFAULT_JOB and not has_roce:
            continue
        yield finding


def _not_yet_reported(findings: list[Finding], earlier: list[Finding]) -> list[Finding]:
    reported = set()
    for finding in earlier:
        reported.add((finding.rule, finding.host, finding.device))
        if finding.rule == "missing-card":
            reported.add(("fewer-npus", finding.host, None))
    return [finding for finding in findings if (finding.rule, finding.host, finding.device) not in reported]
