"""Builds one job's rank table from its servers' facts, in a form that HCCL, MindIE and MindSpore all read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import JobServer, Server, resolve_job_server
from ..findings import Finding, error, errors, join_names, minority, plural, repeats
from ..garbage import uncollected
from ..jobs.job import Job
from .build_addresses import choose_addresses
from .build_pods import Pods, arrange_pods
from .context import Context
from .text import Document
from .validate import validate


@dataclass(frozen=True)
class PlannedTable:
    """`table` is None if a finding is an error. Otherwise `job_servers` are in rank order."""

    table: dict[str, Any] | None
    job_servers: list[JobServer]
    findings: list[Finding]


@uncollected()
def plan_table(job: Job, servers: Mapping[str, Server]) -> PlannedTable:
    taken = [resolve_job_server(member, servers[member.host]) for member in job.members]
    job_servers = [job_server for job_server, _findings in taken if job_server]
    findings = [finding for _job_server, found in taken for finding in found]
    findings += [finding for rule in (*RULES, check_backups) for finding in rule(job, job_servers)]
    pods, pod_findings = arrange_pods(job, job_servers)
    address_fact, address_findings = choose_addresses(job, job_servers, pods)
    findings += pod_findings + address_findings
    if errors(findings):
        return PlannedTable(None, job_servers, findings)
    table = lay_out(job, job_servers, pods, address_fact)
    # MindIE takes no table for one server, so there its rules do not apply.
    framework = None if job.framework == "mindie" and len(job_servers) == 1 else job.framework
    names = {job_server.host_ip: job_server.name for job_server in job_servers}
    verdict = validate(Document(table, "", ()), Context(job_servers[0].generation, framework))
    findings += [replace(finding, host=names.get(finding.host), path=None) for finding in verdict.findings]
    return PlannedTable(None if errors(findings) else table, in_rank_order(job_servers, pods), findings)


def _generations(job: Job, job_servers: list[JobServer]) -> Iterator[Finding]:
    for job_server, usual in minority(job_servers, lambda job_server: job_server.generation):
        message = f"The server is {job_server.generation}, and {usual.name} is {usual.generation}."
        yield job_server.error("mixed-generations", [], message, "Give each generation its own job in ascend_jobs.")
    alone = [job_server.name for job_server in job_servers if job_server.generation not in ROCE_GENERATIONS]
    if len(alone) > 1:
        message = f"The 310 family has no NPU addresses, which HCCL needs between servers: {join_names(alone)}."
        yield error("no-npu-network", message, "Give each of these servers its own job in ascend_jobs.")


def _device_counts(job: Job, job_servers: list[JobServer]) -> Iterator[Finding]:
    """A card that fell off the bus leaves no trace on its own server."""
    whole = [job_server for job_server in job_servers if not job_server.named and not job.allow_uneven]
    largest = {
        job_server.generation: job_server
        for job_server in sorted(whole, key=lambda job_server: len(job_server.devices))
    }
    for job_server in whole:
        peer = largest[job_server.generation]
        if len(job_server.devices) < len(peer.devices) and not job_server.facts.dead_cards:
            message = (
                f"The server has {plural(len(job_server.devices), 'NPU')}, and {peer.name} has {len(peer.devices)}."
            )
            fix = "Look for a lost card with npu-smi info. If it is meant, name the job's devices or set allow_uneven."
            yield job_server.error("fewer-npus", [], message, fix)


def _host_addresses(job: Job, job_servers: list[JobServer]) -> Iterator[Finding]:
    for job_server, first in repeats(job_servers, lambda job_server: job_server.host_ip):
        message = f"The server has the same address as {first.name}, {job_server.host_ip}."
        yield job_server.error(
            "duplicate-host-address", [], message, "List each server once, or correct ascend_host_ip."
        )
    for job_server, first in repeats(job_servers, lambda job_server: job_server.address):
        if job_server.host_ip != first.host_ip:
            message = f"The server has the same container_ip as {first.name}, {job_server.address}."
            yield job_server.error("duplicate-host-address", [], message, "Set ascend_container_ip for each server.")
    for job_server, usual in minority(job_servers, lambda job_server: job_server.host_ip and ":" in job_server.host_ip):
        message = (
            f"The server's address, {job_server.host_ip}, is not in the IP family of {usual.name}'s, {usual.host_ip}."
        )
        yield job_server.error("mixed-ip-families", [], message, "Set ascend_host_ip so that all use one family.")


RULES = (_generations, _device_counts, _host_addresses)


_DEFAULT_DEVICE_PORT = 16666


def in_rank_order(job_servers: list[JobServer], pods: Pods) -> list[JobServer]:
    return [job_server for members in pods.values() for job_server in members] or job_servers


def lay_out(job: Job, job_servers: list[JobServer], pods: Pods, address_fact: str | None) -> dict[str, Any]:
    ranks = count()
    servers = [
        {
            "server_id": job_server.host_ip,
            "host_ip": job_server.host_ip,
            # MindIE finds its own server by container_ip, and MindSpore by pod_ip.
            "container_ip": job_server.address,
            "pod_ip": job_server.address,
            "device": [
                _device(job, job_server, npu, next(ranks), bool(pods), address_fact) for npu in job_server.devices
            ],
        }
        for job_server in in_rank_order(job_servers, pods)
    ]
    table: dict[str, Any] = {
        "status": "completed",
        "version": "1.2" if pods else "1.0",
        "server_count": str(len(servers)),
        "server_list": servers,
    }
    if pods:
        table["super_pod_list"] = [
            {"super_pod_id": name, "server_list": [{"server_id": job_server.host_ip} for job_server in members]}
            for name, members in pods.items()
        ]
    return table


def _device(
    job: Job, job_server: JobServer, npu: int, rank: int, in_pod: bool, address_fact: str | None
) -> dict[str, Any]:
    device = job_server.devices[npu]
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
        entry["backup_device_ip"] = next(job_server.devices[other].ip or "" for other in _other_dies(job_server, npu))
        entry["backup_device_port"] = str((job.device_port or _DEFAULT_DEVICE_PORT) + 1)
    entry["rank_id"] = str(rank)
    return entry


def check_backups(job: Job, job_servers: list[JobServer]) -> Iterator[Finding]:
    for job_server in job_servers if job.backup_addresses else ():
        for npu in job_server.devices:
            if job_server.generation == "a3" and not _other_dies(job_server, npu):
                message = f"The backup of NPU {npu} is the other die of its card, which is not in the job."
                fix = "Give the job whole cards, or remove backup_addresses."
                yield error("no-backup", message, fix, host=job_server.name, device=npu)


def _other_dies(job_server: JobServer, npu: int) -> list[int]:
    card = job_server.devices[npu].card_id
    return [other for other, device in job_server.devices.items() if other != npu and device.card_id == card]
