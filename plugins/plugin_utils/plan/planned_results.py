"""What a plan promises each server, in the terms of results.py."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence

from ..cluster import JobServer, Server, table_path
from .plan import ABSENT, REFUSED, SKIPPED, JobPlan, Plan
from .results import JobPlace, JobResult


def planned_results(plan: Plan, servers: Mapping[str, Server]) -> list[JobResult]:
    """How ready each job will be if the plan is carried out without a fault."""
    results = []
    for job in plan.jobs:
        if job.outcome in (ABSENT, SKIPPED):
            continue
        ready: bool | None = job.outcome != REFUSED
        if ready and not all(servers[host].in_run for host in job.members):
            ready = None
        is_blocked = any(servers[host].in_maintenance for host in job.members)
        results.append(JobResult(job.name, ready, _places(job, servers), is_blocked))
    return results


def _places(job: JobPlan, servers: Mapping[str, Server]) -> dict[str, JobPlace]:
    job_servers: Sequence[JobServer] = job.job_files.job_servers if job.job_files else []
    has_ranks = job.outcome != REFUSED and job.job_files is not None and job.job_files.has_ranks
    places = {host: JobPlace(_directory(servers[host], job.name)) for host in job.members}
    for rank, server in enumerate(job_servers):
        directory = places[server.name].directory
        places[server.name] = JobPlace(directory, rank if has_ranks else None, frozenset(server.devices))
    return places


def _directory(server: Server, job: str) -> str:
    if server.directory_paths:
        return server.directory_path(job)
    return posixpath.dirname(table_path(server, job))
