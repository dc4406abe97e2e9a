"""Builds one job's rank table from its servers' facts, in a form that HCCL, MindIE and MindSpore all read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import Seat, Server, take_seat
from ..findings import Finding, counted, error, errors, listed, minority, repeats
from ..garbage import uncollected
from ..jobs.job import Job
from .build_addresses import choose_addresses
from .build_pods import Pods, arrange_pods
from .context import Context
from .text import Document
from .validate import validate


@dataclass(frozen=True)
class PlannedTable:
    """`table` is None if a finding is an error. Otherwise `seats` are in rank order."""

    table: dict[str, Any] | None
    seats: list[Seat]
    findings: list[Finding]


@uncollected()
def plan_table(job: Job, servers: Mapping[str, Server]) -> PlannedTable:
    taken = [take_seat(member, servers[member.host]) for member in job.members]
    seats = [seat for seat, _findings in taken if seat]
    findings = [finding for _seat, found in taken for finding in found]
    findings += [finding for rule in (*RULES, check_backups) for finding in rule(job, seats)]
    pods, pod_findings = arrange_pods(job, seats)
    address_fact, address_findings = choose_addresses(job, seats, pods)
    findings += pod_findings + address_findings
    if errors(findings):
        return PlannedTable(None, seats, findings)
    table = lay_out(job, seats, pods, address_fact)
    # MindIE takes no table for one server, so there its rules do not apply.
    framework = None if job.framework == "mindie" and len(seats) == 1 else job.framework
    names = {seat.host_ip: seat.name for seat in seats}
    verdict = validate(Document(table, "", ()), Context(seats[0].generation, framework))
    findings += [replace(finding, host=names.get(finding.host), path=None) for finding in verdict.findings]
    return PlannedTable(None if errors(findings) else table, in_rank_order(seats, pods), findings)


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


_DEFAULT_DEVICE_PORT = 16666


def in_rank_order(seats: list[Seat], pods: Pods) -> list[Seat]:
    return [seat for members in pods.values() for seat in members] or seats


def lay_out(job: Job, seats: list[Seat], pods: Pods, address_fact: str | None) -> dict[str, Any]:
    ranks = count()
    servers = [
        {
            "server_id": seat.host_ip,
            "host_ip": seat.host_ip,
            # MindIE finds its own server by container_ip, and MindSpore by pod_ip.
            "container_ip": seat.address,
            "pod_ip": seat.address,
            "device": [_device(job, seat, npu, next(ranks), bool(pods), address_fact) for npu in seat.devices],
        }
        for seat in in_rank_order(seats, pods)
    ]
    table: dict[str, Any] = {
        "status": "completed",
        "version": "1.2" if pods else "1.0",
        "server_count": str(len(servers)),
        "server_list": servers,
    }
    if pods:
        table["super_pod_list"] = [
            {"super_pod_id": name, "server_list": [{"server_id": seat.host_ip} for seat in members]}
            for name, members in pods.items()
        ]
    return table


def _device(job: Job, seat: Seat, npu: int, rank: int, in_pod: bool, address_fact: str | None) -> dict[str, Any]:
    device = seat.devices[npu]
    entry = {"device_id": str(npu)}
    if in_pod:
        entry["super_device_id"] = str(device.super_device_id)
    # Never left out: beside a host_ip, HCCL would silently use the host's NIC.
    entry["device_ip"] = getattr(device, address_fact) if address_fact else ""
    if job.device_port:
        entry["device_port"] = str(job.device_port)
    if job.host_port:
        entry["host_port"] = str(job.host_port + npu)
    if job.backup_addresses:
        entry["backup_device_ip"] = next(seat.devices[other].ip or "" for other in _other_dies(seat, npu))
        entry["backup_device_port"] = str((job.device_port or _DEFAULT_DEVICE_PORT) + 1)
    entry["rank_id"] = str(rank)
    return entry


def check_backups(job: Job, seats: list[Seat]) -> Iterator[Finding]:
    for seat in seats if job.backup_addresses else ():
        for npu in seat.devices:
            if seat.generation == "a3" and not _other_dies(seat, npu):
                message = f"The backup of NPU {npu} is the other die of its card, which is not in the job."
                fix = "Give the job whole cards, or remove backup_addresses."
                yield error("no-backup", message, fix, host=seat.name, device=npu)


def _other_dies(seat: Seat, npu: int) -> list[int]:
    card = seat.devices[npu].card_id
    return [other for other, device in seat.devices.items() if other != npu and device.card_id == card]
