"""Compares a plan with what the servers have now: notes on what changes, and warnings of what is left behind."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Mapping

from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.lists import format_ids
from ..cluster import ExistingFile, JobServer, Server, table_path
from ..findings import Finding, join_names, npus, warning
from ..jobs.job import DeclaredJobs, Job
from ..network.planning import ServerNetwork
from .plan import CPUS, MEMORY, JobFiles, JobPlan

_MOST_SERVERS_NAMED = 32
# The files that a job has only with some settings, and the part that writes each.
_OPTIONAL_FILES = {"cpu_binding.json": CPUS, "ge_options.json": MEMORY, "numa_config.json": MEMORY}


def describe_moves(job: Job, job_servers: list[JobServer], servers: Mapping[str, Server]) -> Iterator[str]:
    """Notes on ranks that differ from the listed order or from the last table. `job_servers` are in rank order."""
    by_name = {job_server.name: job_server for job_server in job_servers}
    listed_ranks = _ranks_by_server([by_name[host] for host in job.hosts])
    regrouped = []
    moved = []
    for host, ranks in _ranks_by_server(job_servers).items():
        if ranks != listed_ranks[host]:
            regrouped.append(f"{host} has {ranks}, not {listed_ranks[host]}")
        table = _existing_table(servers[host], job.name)
        if table and table.ranks and table.ranks != ranks:
            moved.append(f"{host} from {table.ranks} to {ranks}")
    if regrouped:
        yield f"a super pod's servers must be adjacent, so ranks moved from the listed order: {_join(regrouped)}"
    if moved:
        yield f"ranks moved since the last table: {_join(moved)}"


def describe_networks(networks: Mapping[str, ServerNetwork]) -> Iterator[str]:
    """Notes on the addresses that the plan assigns."""
    lines = []
    for host, network in networks.items():
        addresses = network.new_addresses
        if addresses:
            lines.append(f"{host}: new addresses of {npus(addresses)}: {', '.join(addresses.values())}")
    yield from lines[:_MOST_SERVERS_NAMED]
    if len(lines) > _MOST_SERVERS_NAMED:
        yield f"{len(lines) - _MOST_SERVERS_NAMED} more servers get new addresses; --diff shows them"


def find_leftovers(
    declared: DeclaredJobs, selected: Collection[str], servers: Mapping[str, Server]
) -> Iterator[Finding]:
    """Warns of a job's files on a server that is not in the job. They are removed only on request."""
    hosts_of = {job.name: set(job.hosts) for job in declared.jobs if job.name in selected}
    declared_names = set(declared.names)
    undeclared: dict[str, list[str]] = {}
    for server in servers.values():
        for name in server.existing:
            if name not in declared_names:
                undeclared.setdefault(name, []).append(server.name)
            elif name in hosts_of and server.name not in hosts_of[name]:
                message = "The server is not in the job, but still holds its files."
                fix = f"If nothing there still uses it, remove {posixpath.dirname(table_path(server, name))}."
                yield warning("leftover-table", message, fix, job=name, host=server.name)
    for name, hosts in undeclared.items():
        message = f"No such job is declared, but its files are still on {join_names(hosts)}."
        fix = f"To remove it, add to ascend_jobs: {name}: {{state: absent}}"
        yield warning("leftover-table", message, fix, job=name)


def find_stale_files(job_files: JobFiles, servers: Mapping[str, Server], parts: Collection[str]) -> Iterator[Finding]:
    """Warns of files that the job's settings no longer ask for."""
    for name, part in _OPTIONAL_FILES.items():
        if part not in parts:
            continue
        hosts = []
        for host, planned in job_files.files.items():
            if name not in planned and name in servers[host].existing.get(job_files.job.name, {}):
                hosts.append(host)
        if hosts:
            message = f"The job no longer has a {name}, but one is still on {join_names(hosts)}."
            yield warning("leftover-file", message, "Remove it there.")


def find_outdated_tables(networks: Mapping[str, ServerNetwork], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """For a run that writes no table: warns of the tables that new addresses make wrong."""
    jobs: list[str] = []
    for host, network in networks.items():
        if network.new_addresses:
            jobs.extend(servers[host].existing)
    if jobs:
        message = f"NPU addresses change on servers that hold tables of {join_names(dict.fromkeys(jobs))}."
        yield warning("outdated-table", message, "Run bringup before you start these jobs.")


def find_narrowed_jobs(
    jobs: list[JobPlan], servers: Mapping[str, Server], outside: Collection[str]
) -> Iterator[Finding]:
    """A job without `hosts` has the play's servers, so it shrinks if ascend_hosts leaves some `outside` the play."""
    if not outside:
        return
    for job in jobs:
        if job.job_files and not job.job_files.job.has_hosts_key and _replaces_table(job, servers):
            message = f"The job's table is replaced by one of the play's servers only, without {join_names(outside)}."
            fix = "To keep the job whole, use --limit, not ascend_hosts."
            yield warning("narrowed-job", message, fix, job=job.name)


def _replaces_table(job: JobPlan, servers: Mapping[str, Server]) -> bool:
    for host, files in job.files.items():
        table = _existing_table(servers[host], job.name)
        for file in files:
            if table and file.name == TABLE_NAME and file.checksum != table.checksum:
                return True
    return False


def _existing_table(server: Server, job_name: str) -> ExistingFile | None:
    return server.existing.get(job_name, {}).get(TABLE_NAME)


def _ranks_by_server(job_servers: list[JobServer]) -> dict[str, str]:
    ranks = {}
    first = 0
    for server in job_servers:
        ranks[server.name] = format_ids(range(first, first + len(server.devices)))
        first += len(server.devices)
    return ranks


def _join(entries: list[str]) -> str:
    """Joins one entry for each server."""
    text = "; ".join(entries[:_MOST_SERVERS_NAMED])
    if len(entries) > _MOST_SERVERS_NAMED:
        text += f"; and {len(entries) - _MOST_SERVERS_NAMED} more servers"
    return text
