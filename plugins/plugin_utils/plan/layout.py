"""Lays a job's servers and NPUs out as a rank table that HCCL, MindIE and MindSpore all read."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

from ..findings import Finding, error
from ..jobs.job import Job
from .pods import Pods
from .seats import Seat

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
