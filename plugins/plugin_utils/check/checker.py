"""Everything that `check` can tell before it pings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils.errors import AscendError
from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import HeldFile, Seat, Server, take_seat
from ..findings import Finding, error, listed, npus, warning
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
class Examination:
    findings: list[Finding]
    pings: list[Ping]


def examine(servers: Mapping[str, Server], plan: Plan, idle: bool, pings: str) -> Examination:
    """`pings` is sample, all or none."""
    findings, seats = [], {}
    for server in (server for server in servers.values() if server.in_run):
        seat, found = take_seat(Member(server.name), server, for_table=False)
        findings += [finding for finding in found if finding.rule != "no-npu"]
        seats.update({server.name: seat} if seat else {})
    drafts = [job.draft for job in plan.jobs if job.draft]
    fabrics = find_fabrics(seats, servers, ([member.host for member in job.members] for job in plan.declared))
    claims: dict[str, list[PortClaim]] = {}
    for claim in (claim for draft in drafts for claim in claim_ports(draft.places)):
        claims.setdefault(claim.host, []).append(claim)
    for name, seat in seats.items():
        findings += check_server(seat, servers[name])
        findings += check_idle(seat, servers[name], claims.get(name, [])) if idle else ()
    findings += [*check_cluster(fabrics), *check_versions(seats, servers, fabrics)]
    findings += [finding for fabric in fabrics for rule in port_rules.RULES for finding in rule(fabric)]
    findings += [*_from_plan(plan, findings, servers, seats, idle), *check_drift(plan, servers)]
    try:
        return Examination(findings, [] if pings == "none" else plan_pings(fabrics, pings == "all"))
    except AscendError as refusal:
        return Examination([*findings, error("too-many-pings", str(refusal), "")], plan_pings(fabrics, all_pairs=False))


def _from_plan(
    plan: Plan, known: list[Finding], servers: Mapping[str, Server], seats: Mapping[str, Seat], idle: bool
) -> Iterator[Finding]:
    """Why bringup would refuse or warn, less what is already said of the hardware."""
    said = {(finding.rule, finding.host, finding.device) for finding in known}
    said.update(("fewer-npus", finding.host, None) for finding in known if finding.rule == "missing-card")
    unwired = not any(seat.generation in ROCE_GENERATIONS for seat in seats.values())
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
            names = listed(dict.fromkeys(name for due in network.pending.values() for name in due))
            message = f"The {names} of {npus(network.pending)} is not as declared, on the NPU or in /etc/hccn.conf."
            device = min(network.pending) if len(network.pending) == 1 else None
            yield error("network-drift", message, _FIX, host=host, device=device)
    for host in plan.tuning:
        inspection = servers[host].inspection
        if inspection.get("tuning_error"):
            yield error("tuning-drift", inspection["tuning_error"], "", host=host)
        elif inspection.get("tuning"):
            message = f"Host tuning is not as declared: {listed((step['path'] for step in inspection['tuning']), 4)}."
            yield error("tuning-drift", message, _FIX, host=host)


def _files(job: JobPlan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    """A file that none of the job's servers has was never written, which is no drift."""
    written = {name for host in job.files for name in servers[host].held.get(job.name, {})}
    unwritten = dict.fromkeys(file.name for files in job.files.values() for file in files if file.name not in written)
    if unwritten:
        yield warning("not-brought-up", f"No server has the job's {listed(unwritten)} yet.", _FIX, job=job.name)
    for host, files in job.files.items():
        held = servers[host].held.get(job.name, {})
        faults = [
            f"{file.name} {_fault(file, held.get(file.name))}"
            for file in files
            if file.name in written and not file.is_like(held.get(file.name))
        ]
        if faults:
            yield error("file-drift", f"{'; '.join(faults)}.", _FIX, job=job.name, host=host)


def _fault(file: PlannedFile, held: HeldFile | None) -> str:
    if held is None or file.content is None:
        return "is still there" if held else "is missing"
    return "has another owner or mode" if held.checksum == file.checksum else "has other content"
