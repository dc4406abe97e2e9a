"""A job's plan for each outcome: its files are written, it is refused, or its files are removed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.packing import checksum
from ..cluster import JobServer, Server
from ..findings import Finding, error, errors, join_names, plural, warning
from ..jobs.job import Job
from .changes import describe_moves
from .job_files import CONFIG_MAP
from .plan import ABSENT, REFUSED, JobFiles, JobPlan, PlannedFile

_SCRIPTS = ("run.sh", "docker.sh")
# The rules that refuse a job because its servers are of different kinds.
_MIXED = ("mixed-generations", "mixed-pods", "no-npu-network", "no-npu", "unsupported-generation", "fewer-npus")


def plan_writing(job_files: JobFiles, servers: Mapping[str, Server]) -> tuple[JobPlan, list[Finding]]:
    job = job_files.job
    findings = list(job_files.findings)
    outside = [host for host in job.hosts if not servers[host].in_run]
    if outside:
        message = f"These servers are outside --limit, so their cached facts were used: {join_names(outside)}."
        findings.append(warning("cached-facts", message, "They get no files; if any changed, run without --limit."))
    notes: list[str] = []
    if TABLE_NAME in job_files.copies:
        notes.extend(describe_moves(job, job_files.job_servers, servers))
    files = _files_by_server(job_files)
    copies = [PlannedFile.of(name, content, job.mode) for name, content in job_files.copies.items()]
    return JobPlan(job.name, _describe_size(job_files), job.hosts, files, copies, notes, job_files), findings


def plan_refusal(job_files: JobFiles, implicit: bool) -> tuple[JobPlan, list[Finding]]:
    """`implicit` means that the job is the default one, of all servers, since ascend_jobs is not set."""
    findings = list(job_files.findings)
    if implicit and job_files.job_servers and any(finding.rule in _MIXED for finding in findings):
        findings.append(_suggest_jobs(job_files.job_servers))
    return JobPlan(job_files.job.name, REFUSED, job_files.job.hosts, job_files=job_files), findings


def plan_removal(job: Job, servers: Mapping[str, Server]) -> tuple[JobPlan, list[Finding]]:
    # Without `hosts`, the files are removed wherever they are, and a dead server may never have had them.
    report = error if job.has_hosts_key else warning
    findings = []
    files = {}
    for host in job.hosts:
        server = servers[host]
        if server.has_failed:
            message = f"The job's files cannot be removed. {server.problem}"
            findings.append(report("server-failed", message, "", host=host))
        if job.name in server.existing:
            files[host] = [PlannedFile(name, None) for name in server.existing[job.name]]
    copies = []
    if all(servers[host].in_run for host in job.hosts) and not errors(findings):
        copies = [PlannedFile(TABLE_NAME, None), PlannedFile(CONFIG_MAP, None)]
    return JobPlan(job.name, ABSENT, job.hosts, files, copies), findings


def _files_by_server(job_files: JobFiles) -> dict[str, list[PlannedFile]]:
    job = job_files.job
    # All servers share one table, which is large, so it is hashed once.
    checksum_of = cache(checksum)
    # Whoever may read a script may run it.
    bits = int(job.mode, 8)
    script_mode = f"{bits | (bits & 0o444) >> 2:04o}"
    files: dict[str, list[PlannedFile]] = {}
    for member in job.members:
        for name, content in job_files.files.get(member.host, {}).items():
            mode = script_mode if name in _SCRIPTS else job.mode
            file = PlannedFile(name, content, member.owner, member.group, mode, checksum_of(content))
            files.setdefault(member.host, []).append(file)
    return files


def _describe_size(job_files: JobFiles) -> str:
    job_servers = job_files.job_servers
    table = job_files.table
    npu_count = sum(len(server.devices) for server in job_servers)
    if table is None:
        return f"{plural(npu_count, 'NPU')} on {plural(len(job_servers), 'server')}"
    place = plural(len(job_servers), f"{job_servers[0].generation.upper()} server")
    if "super_pod_list" in table:
        place += f" in {plural(len(table['super_pod_list']), 'super pod')}"
    return f"{plural(npu_count, 'rank')} on {place}, table version {table['version']}"


def _suggest_jobs(job_servers: list[JobServer]) -> Finding:
    """Suggests one job for each kind of server. The example is one line, so that it survives Ansible's output."""
    kinds: dict[tuple[object, ...], list[JobServer]] = {}
    for server in job_servers:
        kind: tuple[object, ...]
        if server.generation in ROCE_GENERATIONS:
            kind = (server.generation, len(server.devices), server.facts.super_pod_id is None)
        else:
            # Without an NPU network, a server cannot share a job with any other.
            kind = (server.name,)
        kinds.setdefault(kind, []).append(server)
    jobs = []
    for number, servers in enumerate(kinds.values(), 1):
        hosts = ", ".join(_quote_for_yaml(server.name) for server in servers)
        jobs.append(f"job{number}_{servers[0].generation}: {{hosts: [{hosts}]}}")
    fix = f"Set, in the group's variables: ascend_jobs: {{{', '.join(jobs)}}}"
    return error("mixed-hardware", "These servers cannot all be in one job.", fix)


def _quote_for_yaml(name: str) -> str:
    return json.dumps(name) if "'" in name else f"'{name}'"
