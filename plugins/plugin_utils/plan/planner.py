"""Plans everything before anything is written. A job with an error gets no files, and the others go ahead."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..cluster import Server
from ..findings import Finding, error, errors, warning
from ..jobs.declarations import Select, chosen_names, read_jobs
from ..jobs.job import Declared, Job, Member
from ..launch.planning import check_ports, claim_ports
from ..network.planning import NetworkPlan, plan_network
from . import outcomes
from .changes import find_leftovers, find_narrowed_jobs, find_outdated_tables, find_stale_files
from .job_files import Drafter
from .plan import FILE_PARTS, LAUNCH, NETWORK, REFUSED, SKIPPED, TABLE, TUNING, JobFiles, JobPlan, Plan
from .safety import check_bystanders, check_host_ports, check_overlaps, describe, hold_back
from .server_settings import desired_exports, plan_slurm, plan_tuning


def make_plan(
    servers: Mapping[str, Server],
    select: Select,
    parts: Collection[str],
    others: Mapping[str, Mapping[str, Any]] | None = None,
    protect_running_jobs: bool = True,
) -> Plan:
    """`others` holds the variables of the cluster's servers outside the play. Raises AscendError."""
    variables = {name: server.variables for name, server in servers.items()}
    declared = read_jobs(variables, select)
    chosen = chosen_names(variables, declared)
    used = {member.host for job in declared.claims if job.name in chosen for member in job.members}
    # Choosing jobs also keeps the run off the other jobs' servers.
    touched = [name for name in servers if name in used or chosen == declared.names]
    network = plan_network(servers, touched if NETWORK in parts else (), others or {}, protect_running_jobs)
    if protect_running_jobs:
        unchosen = [job for job in declared.claims if job.name not in chosen]
        network.findings.extend(check_bystanders(network.networks, servers, unchosen))
    tuning, findings = plan_tuning(servers, touched if TUNING in parts else ())
    refused = {finding.host for finding in network.findings}
    networks = {host: one for host, one in network.networks.items() if host not in refused}
    plan = Plan([], [*findings, *network.findings], networks, tuning, declared=declared.claims)
    if not set(parts) & set(FILE_PARTS):
        dead = [servers[name] for name in touched if servers[name].in_run and servers[name].facts is None]
        plan.findings.extend(error("server-failed", server.problem, "", host=server.name) for server in dead)
        plan.findings.extend(find_outdated_tables(networks, servers))
        return plan
    exports = desired_exports(servers) if LAUNCH in parts else set()
    drafts = _draft_jobs(declared, chosen, network, parts, "kubernetes" in exports)
    if protect_running_jobs:
        plan = _hold_back(plan, network, servers, declared, chosen, drafts)
    _decide_jobs(plan, declared, chosen, drafts, servers, parts)
    slurm, findings = plan_slurm(servers) if "slurm" in exports else ([], [])
    findings += [*_idle_failures(used, servers), *find_leftovers(declared, chosen, servers)]
    findings += find_narrowed_jobs(plan.jobs, servers, others or {})
    if TABLE not in parts:
        findings += find_outdated_tables(plan.networks, servers)
    return replace(plan, findings=plan.findings + findings, exports=slurm)


def _draft_jobs(
    declared: Declared, chosen: list[str], network: NetworkPlan, parts: Collection[str], kubernetes: bool
) -> dict[str, JobFiles]:
    drafter = Drafter(network.servers, parts, kubernetes)
    # Jobs that are not chosen are drafted too, since their ports count.
    present = [job for job in declared.jobs if job.state == "present" and (job.name in chosen or LAUNCH in parts)]
    drafts = {job.name: drafter.draft(job) for job in present}
    between = [*check_overlaps(declared.claims), *check_host_ports(present), *_without_network(present, network)]
    claimed_twice = {finding.job for finding in between if finding.rule == "npu-claimed-twice"}
    between += check_ports(
        [one for name, draft in drafts.items() if name not in claimed_twice for one in claim_ports(draft.places)]
    )
    for finding in between:
        if finding.job in drafts:
            drafts[finding.job].findings.append(finding)
    return drafts


def _hold_back(
    plan: Plan,
    network: NetworkPlan,
    servers: Mapping[str, Server],
    declared: Declared,
    chosen: list[str],
    drafts: Mapping[str, JobFiles],
) -> Plan:
    """Nothing changes on the servers of a refused job."""
    # A faulty job whose servers cannot be told may hold any.
    known = {job.name for job in declared.claims}
    vague = [Job(name, tuple(map(Member, servers))) for name in declared.faulty if name not in known]
    jobs = [job for job in (*declared.claims, *vague) if job.name in chosen]
    refused = {job.name for job in jobs if job.name not in drafts or errors(drafts[job.name].findings)}
    held = hold_back(network.networks, servers, jobs, refused)
    for name in held.jobs:
        message = "The NPU network of its servers must change, and is held back for another job that is refused."
        drafts[name].findings.append(error("network-refused", message, "See to that job first."))
    untouched = {member.host for job in jobs if job.name in refused | held.jobs for member in job.members}
    networks = {host: one for host, one in plan.networks.items() if host not in held.servers}
    tuning = {host: state for host, state in plan.tuning.items() if host not in untouched}
    return replace(plan, networks=networks, tuning=tuning, notes=describe(held))


def _decide_jobs(
    plan: Plan,
    declared: Declared,
    chosen: list[str],
    drafts: Mapping[str, JobFiles],
    servers: Mapping[str, Server],
    parts: Collection[str],
) -> None:
    known_hosts = {job.name: job.hosts for job in declared.outlines}
    for name in (name for name in declared.faulty if name in chosen):
        plan.jobs.append(JobPlan(name, REFUSED, known_hosts.get(name, [])))
        plan.findings.extend(declared.faulty[name])
    for job in (job for job in declared.jobs if job.name in chosen):
        found: list[Finding] = []
        if not any(servers[member.host].in_run for member in job.members):
            decided = JobPlan(job.name, SKIPPED, job.hosts)
        elif job.state == "absent":
            decided, found = outcomes.removal(job, servers)
        elif errors(drafts[job.name].findings):
            decided, found = outcomes.refusal(drafts[job.name], declared.implicit)
        else:
            decided, found = outcomes.writing(drafts[job.name], servers)
            found += find_stale_files(drafts[job.name], servers, parts)
        plan.jobs.append(decided)
        plan.findings.extend(replace(finding, job=job.name) for finding in found)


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
