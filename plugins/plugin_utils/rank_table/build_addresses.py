"""Decides which address each of a job's NPUs has in the table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.errors import FAILED
from ...module_utils.facts import ROCE_GENERATIONS
from ..cluster import JobServer, is_routable, parse_address
from ..findings import WARNING, Finding, error, minority, npus, repeats
from ..jobs.job import Job
from .build_pods import Pods

ROCE = "ip"
VNIC = "vnic_ip"
_SUBSETS = {ROCE: "network", VNIC: "vnic"}


def choose_addresses(job: Job, job_servers: list[JobServer], pods: Pods) -> tuple[str | None, list[Finding]]:
    """The device fact that holds the addresses, or None for a table without them."""
    alone = len(job.members) == 1
    wired = [job_server for job_server in job_servers if job_server.generation in ROCE_GENERATIONS]
    if job.device_addresses == "vnic":
        refusals = list(_vnic_refusals(job, job_servers, pods))
        return VNIC, refusals or list(_check(VNIC, wired, alone))
    optional = job.device_addresses == "auto" and not job.backup_addresses
    if not wired and (optional or not job_servers):
        return None, []
    if not wired:
        return None, [error("no-npu-network", "The 310 family has no NPU addresses.", "Remove device_addresses.")]
    unconfigured = all(map(_has_no_roce, wired))
    fact = VNIC if optional and unconfigured and len(pods) == 1 else ROCE
    findings = list(_check(fact, wired, alone))
    if findings and alone and optional:
        fix = "A job on one server needs no NPU addresses, so its table has none."
        return None, [] if unconfigured else [replace(one, severity=WARNING, fix=fix) for one in findings]
    if unconfigured and len(pods) > 1:
        findings = [replace(one, message=f"{one.message} Traffic between super pods needs RoCE.") for one in findings]
    return fact, findings


def _has_no_roce(job_server: JobServer) -> bool:
    """A failed query is not "no address": a passing fault must not switch a table to the vNICs."""
    if any(device.ip for device in job_server.devices.values()):
        return False
    return all(why is not None and why.cause != FAILED for why in job_server.reasons(ROCE, job_server.devices))


def _vnic_refusals(job: Job, job_servers: list[JobServer], pods: Pods) -> Iterator[Finding]:
    fix = "Remove device_addresses, and give the NPUs RoCE addresses."
    if any(job_server.generation != "a3" for job_server in job_servers):
        yield error("no-vnic", "Only A3 servers have vNIC addresses.", fix)
    elif len(job_servers) > 1 and len(pods) != 1:
        yield error("no-vnic", "vNIC addresses work only within one super pod, under version 1.2.", fix)
    elif job.backup_addresses:
        yield error("no-vnic", "backup_addresses needs RoCE addresses.", fix)


def _check(fact: str, job_servers: list[JobServer], alone: bool) -> Iterator[Finding]:
    found = []
    for job_server in job_servers:
        yield from _missing(fact, job_server)
        for npu, device in job_server.devices.items():
            text = getattr(device, fact)
            ip = parse_address(text)
            if ip and is_routable(ip):
                found.append((job_server, npu, ip))
            elif text is not None:
                message = f"NPU {npu} has the placeholder address {text}."
                yield job_server.error("placeholder-address", [npu], message, _set_address([npu]))
    for (job_server, npu, ip), (first, first_npu, _ip) in repeats(found, lambda entry: entry[2]):
        message = f"NPU {npu} has the address {ip}, as has NPU {first_npu} of {first.name}."
        fix = _set_address([npu]) if fact == ROCE else "Give each server of the pod its own server index."
        yield job_server.error("duplicate-address", [npu], message, fix)
    strays: dict[str, tuple[JobServer, list[int], int]] = {}
    for (job_server, npu, ip), _usual in minority([] if alone else found, lambda entry: entry[2].version):
        strays.setdefault(job_server.name, (job_server, [], ip.version))[1].append(npu)
    for job_server, ids, version in strays.values():
        message = f"The address of {npus(ids)} is IPv{version}, unlike that of most of the job's NPUs."
        yield job_server.error(
            "mixed-ip-families", ids, message, "Give all of them addresses of one family with hccn_tool."
        )


def _missing(fact: str, job_server: JobServer) -> Iterator[Finding]:
    kind = "IP" if fact == ROCE else "vNIC"
    lacking = (npu for npu, device in job_server.devices.items() if getattr(device, fact) is None)
    for why, ids in job_server.reasons(fact, lacking).items():
        if why is None:
            message = f"The facts lack the {kind} address of {npus(ids)}."
            fix = f"Gather the subset {_SUBSETS[fact]}, or run once with this server and this job's variables."
        elif why.cause == FAILED:
            message, fix = f"The {kind} address of {npus(ids)} cannot be read: {why.reason}.", why.fix
        else:
            detail = "" if why.reason == "no address is set" else f" ({why.reason})"
            message = f"{npus(ids)} {'has' if len(ids) == 1 else 'have'} no {kind} address{detail}."
            fix = _set_address(ids) if fact == ROCE else f"Give the NPUs RoCE addresses. {_set_address(ids)}"
        yield job_server.error("missing-address", ids, message, fix)


def _set_address(ids: list[int]) -> str:
    command = f"hccn_tool -i {ids[0] if len(ids) == 1 else 'N'} -ip -s address ADDRESS netmask MASK"
    return f"Set ascend_network, or run{'' if len(ids) == 1 else ', for each NPU N'}: {command}"
