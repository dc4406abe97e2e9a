"""Tells the operator what a plan means for what the servers have now."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Mapping

from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.lists import format_ids
from ..cluster import JobServer, Server, table_path
from ..findings import Finding, join_names, npus, warning
from ..jobs.job import Declared, Job
from ..network.planning import ServerNetwork
from .plan import CPUS, MEMORY, JobFiles, JobPlan

_MOST_NAMED = 32
_OPTIONAL_FILES = {"cpu_binding.json": CPUS, "ge_options.json": MEMORY, "numa_config.json": MEMORY}


def describe_moves(job: Job, job_servers: list[JobServer], servers: Mapping[str, Server]) -> Iterator[str]:
    """`job_servers` are in rank order."""
    ranks = _ranks(job_servers)
    by_name = {job_server.name: job_server for job_server in job_servers}
    as_listed = _ranks([by_name[member.host] for member in job.members])
    regrouped = [f"{name} has {ranks[name]}, not {as_listed[name]}" for name in ranks if ranks[name] != as_listed[name]]
    if regrouped:
        yield f"a super pod's servers must stand together, so ranks moved from the listed order: {_joined(regrouped)}"
    held = {
        name: table.ranks
        for name in ranks
        if (table := servers[name].existing.get(job.name, {}).get(TABLE_NAME)) and table.ranks
    }
    moved = [f"{name} from {old} to {ranks[name]}" for name, old in held.items() if old != ranks[name]]
    if moved:
        yield f"ranks moved since the last table: {_joined(moved)}"


def _ranks(job_servers: list[JobServer]) -> dict[str, str]:
    ranks, first = {}, 0
    for job_server in job_servers:
        ranks[job_server.name] = format_ids(range(first, first + len(job_server.devices)))
        first += len(job_server.devices)
    return ranks


def _joined(parts: list[str]) -> str:
    more = [f"and {len(parts) - _MOST_NAMED} more servers"] if len(parts) > _MOST_NAMED else []
    return "; ".join(parts[:_MOST_NAMED] + more)


def find_leftovers(declared: Declared, chosen: Collection[str], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """Tables on servers that are not in their job. Nothing is removed unasked."""
    members = {job.name: {member.host for member in job.members} for job in declared.jobs if job.name in chosen}
    known = set(declared.names)
    orphans: dict[str, list[str]] = {}
    for server in servers.values():
        for name in server.existing:
            if name not in known:
                orphans.setdefault(name, []).append(server.name)
            elif name in members and server.name not in members[name]:
                fix = f"If nothing there still uses it, remove {posixpath.dirname(table_path(server, name))}."
                message = "The server is not in the job, but still holds its files."
                yield warning("leftover-table", message, fix, job=name, host=server.name)
    for name, hosts in orphans.items():
        message = f"No such job is declared, but its files are still on {join_names(hosts)}."
        yield warning(
            "leftover-table", message, f"To remove it, add to ascend_jobs: {name}: {{state: absent}}", job=name
        )


def find_stale_files(draft: JobFiles, servers: Mapping[str, Server], parts: Collection[str]) -> Iterator[Finding]:
    for name, part in _OPTIONAL_FILES.items():
        job = draft.job.name
        hosts = [
            host
            for host, files in draft.files.items()
            if name not in files and name in servers[host].existing.get(job, {})
        ]
        if hosts and part in parts:
            message = f"The job no longer has a {name}, but one is still on {join_names(hosts)}."
            yield warning("leftover-file", message, "Remove it there.")


def describe_networks(networks: Mapping[str, ServerNetwork]) -> Iterator[str]:
    """The addresses that the plan gives out."""
    lines = []
    for host, network in networks.items():
        new = network.new_addresses
        lines += [f"{host}: new addresses of {npus(new)}: {', '.join(new.values())}"] if new else []
    yield from lines[:_MOST_NAMED]
    if lines[_MOST_NAMED:]:
        yield f"{len(lines) - _MOST_NAMED} more servers get new addresses; --diff shows them"


def find_outdated_tables(networks: Mapping[str, ServerNetwork], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """For a run that sets the network and writes no table."""
    jobs = dict.fromkeys(
        job for host, network in networks.items() if network.new_addresses for job in servers[host].existing
    )
    if jobs:
        message = f"NPU addresses change on servers that hold tables of {join_names(jobs)}."
        yield warning("outdated-table", message, "Run bringup before you start these jobs.")


def find_narrowed_jobs(
    jobs: list[JobPlan], servers: Mapping[str, Server], outside: Collection[str]
) -> Iterator[Finding]:
    """A job without `hosts` holds the play's servers, so ascend_hosts can make it smaller."""
    for job in (job for job in jobs if outside and job.job_files and not job.job_files.job.names_hosts):
        tables = [
            (servers[host].existing.get(job.name, {}).get(TABLE_NAME), files) for host, files in job.files.items()
        ]
        if any(
            held and file.name == TABLE_NAME and held.checksum != file.checksum
            for held, files in tables
            for file in files
        ):
            message = f"The job's table is replaced by one of the play's servers only, without {join_names(outside)}."
            yield warning(
                "narrowed-job", message, "To keep the job whole, use --limit, not ascend_hosts.", job=job.name
            )
