"""Tells the operator what a plan means for what the servers have now."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Mapping

from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.lists import format_ids
from ..cluster import Seat, Server, table_path
from ..findings import Finding, listed, npus, warning
from ..jobs.job import Declared, Job
from ..network.planning import ServerNetwork
from .plan import CPUS, MEMORY, Draft, JobPlan

_MOST_NAMED = 32
_OPTIONAL_FILES = {"cpu_binding.json": CPUS, "ge_options.json": MEMORY, "numa_config.json": MEMORY}


def describe_moves(job: Job, seats: list[Seat], servers: Mapping[str, Server]) -> Iterator[str]:
    """`seats` are in rank order."""
    ranks = _ranks(seats)
    by_name = {seat.name: seat for seat in seats}
    as_listed = _ranks([by_name[member.host] for member in job.members])
    regrouped = [f"{name} has {ranks[name]}, not {as_listed[name]}" for name in ranks if ranks[name] != as_listed[name]]
    if regrouped:
        yield f"a super pod's servers must stand together, so ranks moved from the listed order: {_joined(regrouped)}"
    held = {
        name: table.ranks
        for name in ranks
        if (table := servers[name].held.get(job.name, {}).get(TABLE_NAME)) and table.ranks
    }
    moved = [f"{name} from {old} to {ranks[name]}" for name, old in held.items() if old != ranks[name]]
    if moved:
        yield f"ranks moved since the last table: {_joined(moved)}"


def _ranks(seats: list[Seat]) -> dict[str, str]:
    ranks, first = {}, 0
    for seat in seats:
        ranks[seat.name] = format_ids(range(first, first + len(seat.devices)))
        first += len(seat.devices)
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
        for name in server.held:
            if name not in known:
                orphans.setdefault(name, []).append(server.name)
            elif name in members and server.name not in members[name]:
                fix = f"If nothing there still uses it, remove {posixpath.dirname(table_path(server, name))}."
                message = "The server is not in the job, but still holds its files."
                yield warning("leftover-table", message, fix, job=name, host=server.name)
    for name, hosts in orphans.items():
        message = f"No such job is declared, but its files are still on {listed(hosts)}."
        yield warning(
            "leftover-table", message, f"To remove it, add to ascend_jobs: {name}: {{state: absent}}", job=name
        )


def find_stale_files(draft: Draft, servers: Mapping[str, Server], parts: Collection[str]) -> Iterator[Finding]:
    for name, part in _OPTIONAL_FILES.items():
        job = draft.job.name
        hosts = [
            host for host, files in draft.files.items() if name not in files and name in servers[host].held.get(job, {})
        ]
        if hosts and part in parts:
            message = f"The job no longer has a {name}, but one is still on {listed(hosts)}."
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
        job for host, network in networks.items() if network.new_addresses for job in servers[host].held
    )
    if jobs:
        message = f"NPU addresses change on servers that hold tables of {listed(jobs)}."
        yield warning("outdated-table", message, "Run bringup before you start these jobs.")


def find_narrowed_jobs(
    jobs: list[JobPlan], servers: Mapping[str, Server], outside: Collection[str]
) -> Iterator[Finding]:
    """A job without `hosts` holds the play's servers, so ascend_hosts can make it smaller."""
    for job in (job for job in jobs if outside and job.draft and not job.draft.job.names_hosts):
        tables = [(servers[host].held.get(job.name, {}).get(TABLE_NAME), files) for host, files in job.files.items()]
        if any(
            held and file.name == TABLE_NAME and held.checksum != file.checksum
            for held, files in tables
            for file in files
        ):
            message = f"The job's table is replaced by one of the play's servers only, without {listed(outside)}."
            yield warning(
                "narrowed-job", message, "To keep the job whole, use --limit, not ascend_hosts.", job=job.name
            )
