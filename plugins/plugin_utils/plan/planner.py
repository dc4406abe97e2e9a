"""Plans everything before anything is written. A job with an error gets no files, and the others go ahead."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.job_folders import TABLE_NAME
from ..findings import Finding, error, errors, warning
from ..jobs.declarations import chosen_names, read_jobs
from ..jobs.job import Declared, Job
from ..jobs.overlaps import check_overlaps
from ..jobs.reader import Select
from ..launch.exports import config_map
from ..launch.planning import check_ports, claim_ports
from ..network.planning import NetworkPlan, plan_network
from ..rank_table.values import repeats
from . import outcomes
from .changes import find_leftovers, find_stale_files
from .drafts import Draft, Drafter
from .example import suggest_jobs
from .parts import FILE_PARTS, LAUNCH, NETWORK, TUNING
from .plans import JobPlan, Plan
from .server import Server
from .server_settings import plan_slurm, plan_tuning, wanted_exports


def make_plan(
    servers: Mapping[str, Server],
    select: Select,
    parts: Collection[str],
    others: Mapping[str, Mapping[str, Any]] | None = None,
    spare_busy: bool = True,
) -> Plan:
    """`others` holds the variables of the cluster's servers outside the play. Raises AscendError."""
    variables = {name: server.variables for name, server in servers.items()}
    declared = read_jobs(variables, select)
    chosen = chosen_names(variables, declared)
    used = {member.host for job in declared.jobs if job.name in chosen for member in job.members}
    # Choosing jobs also keeps the run off the other jobs' servers.
    touched = [name for name in servers if name in used or chosen == declared.names]
    network = plan_network(servers, touched if NETWORK in parts else (), others or {}, spare_busy)
    tuning, findings = plan_tuning(servers, touched if TUNING in parts else ())
    findings += network.findings
    if not set(parts) & set(FILE_PARTS):
        dead = [servers[name] for name in touched if servers[name].in_run and servers[name].facts is None]
        findings += [error("server-failed", server.problem, "", host=server.name) for server in dead]
        return Plan([], findings, network.networks, tuning)
    exports = wanted_exports(servers) if LAUNCH in parts else set()
    jobs, found = _plan_jobs(declared, chosen, network, parts, "kubernetes" in exports)
    slurm, slurm_findings = plan_slurm(servers) if "slurm" in exports else ([], [])
    findings += [*found, *slurm_findings, *_idle_failures(used, servers), *find_leftovers(declared, chosen, servers)]
    return Plan(jobs, findings, network.networks, tuning, slurm)


def _plan_jobs(
    declared: Declared, chosen: list[str], network: NetworkPlan, parts: Collection[str], kubernetes: bool
) -> tuple[list[JobPlan], list[Finding]]:
    servers, drafter = network.servers, Drafter(network.servers, parts)
    # Jobs that are not chosen are drafted too, since their ports count.
    present = [job for job in declared.jobs if job.state == "present" and (job.name in chosen or LAUNCH in parts)]
    drafts = {job.name: drafter.draft(job) for job in present}
    claims = [claim for draft in drafts.values() for claim in claim_ports(draft.places)]
    between = [*check_overlaps(declared.jobs), *_shared_ports(present), *_without_network(present, network)]
    claimed_twice = {finding.job for finding in between if finding.rule == "npu-claimed-twice"}
    between += check_ports([claim for claim in claims if claim.job not in claimed_twice])
    plans = [JobPlan(name, outcomes.REFUSED) for name in declared.faulty if name in chosen]
    findings = [finding for plan in plans for finding in declared.faulty[plan.name]]
    for job in (job for job in declared.jobs if job.name in chosen):
        if not any(servers[member.host].in_run for member in job.members):
            plans.append(JobPlan(job.name, "passed over, since none of its servers is within --limit"))
            continue
        if job.state == "absent":
            plan, found = outcomes.removal(job, servers)
        else:
            drafts[job.name].findings.extend(finding for finding in between if finding.job == job.name)
            plan, found = _decide(drafts[job.name], servers, parts, declared.implicit, kubernetes)
        plans.append(plan)
        findings += [replace(finding, job=job.name) for finding in found]
    return plans, findings


def _decide(
    draft: Draft, servers: Mapping[str, Server], parts: Collection[str], implicit: bool, kubernetes: bool
) -> tuple[JobPlan, list[Finding]]:
    table = next(iter(draft.files.values()), {}).get(TABLE_NAME)
    copies = {TABLE_NAME: table} if table else {}
    try:
        copies.update({outcomes.CONFIG_MAP: config_map(draft.job.name, table)} if table and kubernetes else {})
    except AscendError as refusal:
        draft.findings.append(error("export-refused", str(refusal), ""))
    if errors(draft.findings):
        example = suggest_jobs(draft.seats, draft.findings) if implicit else ()
        return JobPlan(draft.job.name, outcomes.REFUSED, draft=draft), [*draft.findings, *example]
    plan, findings = outcomes.writing(draft, servers, copies)
    return plan, [*draft.findings, *findings, *find_stale_files(draft, servers, parts)]


def _without_network(jobs: list[Job], network: NetworkPlan) -> Iterator[Finding]:
    refused = {finding.host for finding in network.findings}
    for job in jobs:
        if any(member.host in refused for member in job.members):
            message = "The NPU network of one of the job's servers is refused."
            yield error("network-refused", message, "See to that first.", job=job.name)


def _idle_failures(used: Collection[str], servers: Mapping[str, Server]) -> Iterator[Finding]:
    for server in servers.values():
        if server.in_run and server.facts is None and server.name not in used:
            message = f"No job of this run holds the server. {server.problem}"
            yield warning("server-failed", message, "", host=server.name)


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
