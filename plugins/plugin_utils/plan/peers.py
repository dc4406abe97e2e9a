"""What the servers of one job must have in common, and what they must not."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.facts import ROCE_GENERATIONS
from ..findings import Finding, counted, error, listed
from ..jobs.job import Job
from ..rank_table.values import minority, repeats
from .seats import Seat


def _generations(job: Job, seats: list[Seat]) -> Iterator[Finding]:
    for seat, usual in minority(seats, lambda seat: seat.generation):
        message = f"The server is {seat.generation}, and {usual.name} is {usual.generation}."
        yield seat.error("mixed-generations", [], message, "Give each generation its own job in ascend_jobs.")
    alone = [seat.name for seat in seats if seat.generation not in ROCE_GENERATIONS]
    if len(alone) > 1:
        message = f"The 310 family has no NPU addresses, which HCCL needs between servers: {listed(alone)}."
        yield error("no-npu-network", message, "Give each of these servers its own job in ascend_jobs.")


def _device_counts(job: Job, seats: list[Seat]) -> Iterator[Finding]:
    """A card that fell off the bus leaves no trace on its own server."""
    whole = [seat for seat in seats if not seat.named and not job.allow_uneven]
    largest = {seat.generation: seat for seat in sorted(whole, key=lambda seat: len(seat.devices))}
    for seat in whole:
        peer = largest[seat.generation]
        if len(seat.devices) < len(peer.devices) and not seat.facts.dead_cards:
            message = f"The server has {counted(len(seat.devices), 'NPU')}, and {peer.name} has {len(peer.devices)}."
            fix = "Look for a lost card with npu-smi info. If it is meant, name the job's devices or set allow_uneven."
            yield seat.error("fewer-npus", [], message, fix)


def _host_addresses(job: Job, seats: list[Seat]) -> Iterator[Finding]:
    for seat, first in repeats(seats, lambda seat: seat.host_ip):
        message = f"The server has the same address as {first.name}, {seat.host_ip}."
        yield seat.error("duplicate-host-address", [], message, "List each server once, or correct ascend_host_ip.")
    for seat, first in repeats(seats, lambda seat: seat.address):
        if seat.host_ip != first.host_ip:
            message = f"The server has the same container_ip as {first.name}, {seat.address}."
            yield seat.error("duplicate-host-address", [], message, "Set ascend_container_ip for each server.")
    for seat, usual in minority(seats, lambda seat: seat.host_ip and ":" in seat.host_ip):
        message = f"The server's address, {seat.host_ip}, is not in the IP family of {usual.name}'s, {usual.host_ip}."
        yield seat.error("mixed-ip-families", [], message, "Set ascend_host_ip so that all use one family.")


RULES = (_generations, _device_counts, _host_addresses)
