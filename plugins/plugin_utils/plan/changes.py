"""Tells the operator what a plan means for the tables that the servers hold now."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ...module_utils.id_ranges import format_ids
from ..findings import Finding, listed, warning
from ..jobs.job import Declared, Job
from .destinations import table_path
from .seats import Seat
from .server import Server

_MOST_NAMED = 32


def describe_moves(job: Job, seats: list[Seat], servers: Mapping[str, Server]) -> Iterator[str]:
    """`seats` are in rank order."""
    ranks = _ranks(seats)
    by_name = {seat.name: seat for seat in seats}
    as_listed = _ranks([by_name[member.host] for member in job.members])
    regrouped = [f"{name} has {ranks[name]}, not {as_listed[name]}" for name in ranks if ranks[name] != as_listed[name]]
    if regrouped:
        yield f"a super pod's servers must stand together, so ranks moved from the listed order: {_joined(regrouped)}"
    held = {name: table.ranks for name in ranks if (table := servers[name].held.get(job.name)) and table.ranks}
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
                fix = f"If nothing there still uses it, remove {table_path(server, name)}."
                message = "The server is not in the job, but still holds a table of it."
                yield warning("leftover-table", message, fix, job=name, host=server.name)
    for name, hosts in orphans.items():
        message = f"No such job is declared, but its table is still on {listed(hosts)}."
        yield warning(
            "leftover-table", message, f"To remove it, add to ascend_jobs: {name}: {{state: absent}}", job=name
        )
