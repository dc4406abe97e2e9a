"""Everything that `check` can tell before it pings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils.errors import AscendError
from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import ExistingFile, JobServer, Server, resolve_job_server
from ..findings import Finding, error, join_names, npus, warning
from ..jobs.job import DEFAULT_JOB, Member
from ..launch.planning import PortClaim, claim_ports
from ..plan.plan import JobPlan, Plan, PlannedFile
from . import port_rules
from .fabrics import find_fabrics
from .pings import Ping, plan_pings
from .server_rules import check_cluster, check_idle, check_server, check_versions

# Hardware for which there is no table to plan is not at fault for that.
_NO_TABLE = ("no-npu-network", "unsupported-generation", "mixed-generations", "mixed-hardware", "fewer-npus")


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding]
    pings: list[Ping]


def check_servers(servers: Mapping[str, Server], plan: Plan, idle: bool, pings: str) -> CheckResult:
    """`pings` is sample, all or none."""
    findings, job_servers = [], {}
    for server in (server for server in servers.values() if server.in_run):
        job_server, found = resolve_job_server(Member(server.name), server, for_table=False)
        findings += [finding for finding in found if finding.rule != "no-npu"]
        job_servers.update({server.name: job_server} if job_server else {})
    drafts = [job.job_files for job in plan.jobs if job.job_files]
    fabrics = find_fabrics(job_servers, servers, ([member.host for member in job.members] for job in plan.declared))
    claims: dict[str, list[PortClaim]] = {}
    for claim in (claim for draft in drafts for claim in claim_ports(draft.places)):
        claims.setdefault(claim.host, []).append(claim)
    for name, job_server in job_servers.items():
        findings += check_server(job_server, servers[name])
        findings += check_idle(job_server, servers[name], claims.get(name, [])) if idle else ()
    findings += [*check_cluster(fabrics), *check_versions(job_servers, servers, fabrics)]
    findings += [finding for fabric in fabrics for rule in port_rules.RULES for finding in rule(fabric)]
    findings += [*_from_plan(plan, findings, servers, job_servers, idle), *check_drift(plan, servers)]
    try:
        return CheckResult(findings, [] if pings == "none" else plan_pings(fabrics, pings == "all"))
    except AscendError as refusal:
        return CheckResult([*findings, error("too-many-pings", str(refusal), "")], plan_pings(fabrics, all_pairs=False))


def _from_plan(
    plan: Plan, known: list[Finding], servers: Mapping[str, Server], job_servers: Mapping[str, JobServer], idle: bool
) -> Iterator[Finding]:
    """Why bringup would refuse or warn, less what is already said of the hardware."""
    said = {(finding.rule, finding.host, finding.device) for finding in known}
    said.update(("fewer-npus", finding.host, None) for finding in known if finding.rule == "missing-card")
    unwired = not any(job_server.generation in ROCE_GENERATIONS for job_server in job_servers.values())
    outside = {name for name, server in servers.items() if not server.in_run and server.facts is None}
    for job in dict.fromkeys(finding.job for finding in plan.findings if finding.host in outside):
        message = "The job has servers outside --limit without cached facts, so its files were not checked."
        yield warning("not-checked", message, "Run without --limit.", job=job)
    for finding in (finding for finding in plan.findings if finding.host not in outside):
        expected = (finding.rule == "memory-not-free" and not idle) or (
            unwired and finding.job == DEFAULT_JOB and finding.rule in _NO_TABLE
        )
        if not expected and (finding.rule, finding.host, finding.device) not in said:
            yield finding


_FIX = "Run bringup."


def check_drift(plan: Plan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    for job in plan.jobs:
        yield from _files(job, servers)
    for host, network in plan.networks.items():
        if network.pending:
            names = join_names(dict.fromkeys(name for due in network.pending.values() for name in due))
            message = f"The {names} of {npus(network.pending)} is not as declared, on the NPU or in /etc/hccn.conf."
            device = min(network.pending) if len(network.pending) == 1 else None
            yield error("network-drift", message, _FIX, host=host, device=device)
    for host in plan.tuning:
        inspection = servers[host].inspection
        if inspection.get("tuning_error"):
            yield error("tuning-drift", inspection["tuning_error"], "", host=host)
        elif inspection.get("tuning"):
            message = (
                f"Host tuning is not as declared: {join_names((step['path'] for step in inspection['tuning']), 4)}."
            )
            yield error("tuning-drift", message, _FIX, host=host)


def _files(job: JobPlan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    """A file that none of the job's servers has was never written, which is no drift."""
    written = {name for host in job.files for name in servers[host].existing.get(job.name, {})}
    unwritten = dict.fromkeys(file.name for files in job.files.values() for file in files if file.name not in written)
    if unwritten:
        yield warning("not-brought-up", f"No server has the job's {join_names(unwritten)} yet.", _FIX, job=job.name)
    for host, files in job.files.items():
        held = servers[host].existing.get(job.name, {})
        faults = [
            f"{file.name} {_fault(file, held.get(file.name))}"
            for file in files
            if file.name in written and not file.is_like(held.get(file.name))
        ]
        if faults:
            yield error("file-drift", f"{'; '.join(faults)}.", _FIX, job=job.name, host=host)


def _fault(file: PlannedFile, held: ExistingFile | None) -> str:
    if held is None or file.content is None:
        return "is still there" if held else "is missing"
    return "has another owner or mode" if held.checksum == file.checksum else "has other content"
