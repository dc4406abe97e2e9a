"""Turns a job's draft, or its removal, into the job's plan."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache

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


def writing(draft: JobFiles, servers: Mapping[str, Server]) -> tuple[JobPlan, list[Finding]]:
    job = draft.job
    # A table is one object for all servers, and is hashed once.
    digest = lru_cache(maxsize=None)(checksum)
    # Whoever may read a script may run it.
    script_mode = f"{int(job.mode, 8) | (int(job.mode, 8) & 0o444) >> 2:04o}"
    files = {
        member.host: [
            PlannedFile(
                name,
                content,
                member.owner,
                member.group,
                script_mode if name in _SCRIPTS else job.mode,
                digest(content),
            )
            for name, content in draft.files[member.host].items()
        ]
        for member in job.members
        if draft.files.get(member.host)
    }
    findings = list(draft.findings)
    cached = [member.host for member in job.members if not servers[member.host].in_run]
    if cached:
        message = f"These servers are outside --limit, so their cached facts were used: {join_names(cached)}."
        findings.append(warning("cached-facts", message, "They get no files; if any changed, run without --limit."))
    notes = list(describe_moves(job, draft.job_servers, servers)) if TABLE_NAME in draft.copies else []
    kept = [PlannedFile.of(name, content, job.mode) for name, content in draft.copies.items()]
    return JobPlan(job.name, _size(draft), job.hosts, files, kept, notes, draft), findings


def refusal(draft: JobFiles, implicit: bool) -> tuple[JobPlan, list[Finding]]:
    example = suggest_jobs(draft.job_servers, draft.findings) if implicit else ()
    return JobPlan(draft.job.name, REFUSED, draft.job.hosts, job_files=draft), [*draft.findings, *example]


def _size(draft: JobFiles) -> str:
    count, table = sum(len(job_server.devices) for job_server in draft.job_servers), draft.table
    if table is None:
        return f"{plural(count, 'NPU')} on {plural(len(draft.job_servers), 'server')}"
    servers = plural(len(draft.job_servers), f"{draft.job_servers[0].generation.upper()} server")
    pods = f" in {plural(len(table['super_pod_list']), 'super pod')}" if "super_pod_list" in table else ""
    return f"{plural(count, 'rank')} on {servers}{pods}, table version {table['version']}"


def removal(job: Job, servers: Mapping[str, Server]) -> tuple[JobPlan, list[Finding]]:
    """Without `hosts`, the job's files go from wherever they are, and a dead server may never have had them."""
    members = [servers[member.host] for member in job.members]
    report = error if job.names_hosts else warning
    findings = [
        report("server-failed", f"The job's files cannot be removed. {server.problem}", "", host=server.name)
        for server in members
        if server.in_run and server.facts is None
    ]
    files = {
        one.name: [PlannedFile(name, None) for name in one.existing[job.name]]
        for one in members
        if job.name in one.existing
    }
    whole = all(server.in_run for server in members) and not errors(findings)
    copies = [PlannedFile(name, None) for name in (TABLE_NAME, CONFIG_MAP)] if whole else []
    return JobPlan(job.name, ABSENT, job.hosts, files, copies), findings


_MIXED = ("mixed-generations", "mixed-pods", "no-npu-network", "no-npu", "unsupported-generation", "fewer-npus")


def suggest_jobs(job_servers: list[JobServer], findings: list[Finding]) -> Iterator[Finding]:
    """One job for each kind of server. The example is one line, so that it survives Ansible's output."""
    if not job_servers or not any(finding.rule in _MIXED for finding in findings):
        return
    kinds: dict[tuple[object, ...], list[JobServer]] = {}
    for job_server in job_servers:
        on_its_own = None if job_server.generation in ROCE_GENERATIONS else job_server.name
        kind = (job_server.generation, len(job_server.devices), job_server.facts.super_pod_id is None, on_its_own)
        kinds.setdefault(kind, []).append(job_server)
    jobs = []
    for number, alike in enumerate(kinds.values(), 1):
        hosts = ", ".join(_quoted(job_server.name) for job_server in alike)
        jobs.append(f"job{number}_{alike[0].generation}: {{hosts: [{hosts}]}}")
    fix = f"Set, in the group's variables: ascend_jobs: {{{', '.join(jobs)}}}"
    yield error("mixed-hardware", "These servers cannot all be in one job.", fix)


def _quoted(name: str) -> str:
    return json.dumps(name) if "'" in name else f"'{name}'"
