"""What can be wrong with a server as a whole, alone and beside the others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from operator import attrgetter

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.lists import format_ids
from ...module_utils.tuning import HCCL_BASE_PORT, HCCL_PORTS
from ..cluster import JobServer, Server, check_health
from ..findings import ERROR, WARNING, Finding, join_names, minority, plural, repeats, warning
from ..launch.planning import PortClaim
from ..rank_table.build_pods import check_sdids
from .fabrics import Fabric

_WHOLE_SERVERS = (1, 2, 4, 8, 16)


def check_server(job_server: JobServer, server: Server) -> Iterator[Finding]:
    facts = job_server.facts
    yield from check_health(job_server)
    for npu, device in job_server.devices.items():
        # Working 310B boards report Alarm.
        if device.health == "Warning" or (device.health == "Alarm" and job_server.generation != "310b"):
            fix = f"See: npu-smi info -t health -i {device.card_id} -c {device.chip_id}"
            yield warning(
                "npu-health", f"NPU {npu} is in {device.health} health.", fix, host=job_server.name, device=npu
            )
    on_bus = len(facts.pci_npus or ())
    if facts.dead_cards:
        message = f"npu-smi shows {plural(facts.dead_cards, 'dead card')} (NPU ID -1)."
        yield job_server.error("dead-card", [], message, "Reseat or replace it.")
    elif job_server.generation in ROCE_GENERATIONS and max(on_bus, len(job_server.devices)) not in _WHOLE_SERVERS:
        message = f"A card is missing: the server has only NPUs {format_ids(job_server.devices)}."
        yield job_server.error("missing-card", [], message, "Reseat or replace it.")
    if job_server.generation in ROCE_GENERATIONS and server.saved_addresses is None:
        fix = "Run with become. If it is missing, create it, or mount it into the container."
        yield job_server.error("hccn-conf-missing", [], "/etc/hccn.conf cannot be read.", fix)
    version = re.search(r'"version"\s*:\s*"([0-9.]+)"', server.inspection.get("root_info", ""))
    if job_server.generation == "950" and version and version[1] != "2.0":
        message = f"/etc/hccl_rootinfo.json has version {version[1]}, and the 950 needs 2.0."
        yield job_server.error("stale-root-info", [], message, "Remove or replace the file.")


def check_idle(job_server: JobServer, server: Server, claims: list[PortClaim]) -> Iterator[Finding]:
    for npu, device in job_server.devices.items():
        if device.processes:
            names = join_names(f"{process.name or 'a process'} ({process.pid})" for process in device.processes)
            yield job_server.error(
                "leftover-process", [npu], f"NPU {npu} is in use by {names}.", "Stop what runs there."
            )
    ranges = [range(HCCL_BASE_PORT, HCCL_BASE_PORT + HCCL_PORTS), *(claim.ports for claim in claims)]
    taken = [port for port in server.inspection.get("listening", ()) if any(port in ports for ports in ranges)]
    if taken:
        message = f"Something listens on port {format_ids(taken)}, which HCCL or a launcher needs."
        yield job_server.error("port-in-use", [], message, "Find it with: ss -ltnp")


def check_cluster(fabrics: list[Fabric]) -> Iterator[Finding]:
    addressed = [npu for fabric in fabrics for npu in fabric.roce_npus]
    for npu, first in repeats(addressed, lambda npu: npu.device.ip):
        message = f"NPU {npu.id} has the address {npu.device.ip}, as has NPU {first.id} of {first.job_server.name}."
        yield npu.job_server.error(
            "duplicate-address", [npu.id], message, "Set ascend_network, or readdress it with hccn_tool."
        )
    gateways = {npu.live("gateway") for npu in addressed}
    for npu in (npu for npu in addressed if npu.device.ip in gateways):
        message = f"NPU {npu.id} has the address of other NPUs' gateway, {npu.device.ip}."
        yield npu.job_server.error("duplicate-address", [npu.id], message, "Give it another.")
    for fabric in fabrics:
        yield from check_sdids(
            [job_server for job_server in fabric.job_servers if job_server.facts.super_pod_id is not None]
        )


# HCCL refuses peers of another CANN version.
_PARTS = (("driver", WARNING), ("firmware", WARNING), ("CANN", ERROR))
_FIX_OPERATORS = "Run kernel_build."


def check_versions(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], fabrics: list[Fabric]
) -> Iterator[Finding]:
    unwired: dict[str, list[JobServer]] = {}
    for job_server in job_servers.values():
        if job_server.generation not in ROCE_GENERATIONS:
            unwired.setdefault(job_server.generation, []).append(job_server)
        yield from _damaged_operators(job_server, servers[job_server.name])
    for group in [*(fabric.job_servers for fabric in fabrics), *unwired.values()]:
        yield from _driver_firmware_and_cann(group)
        yield from _operators(group, servers)


def _driver_firmware_and_cann(group: list[JobServer]) -> Iterator[Finding]:
    for part, severity in _PARTS:
        version = attrgetter(f"facts.{part.lower()}_version")
        for job_server, usual in minority(group, version):
            message = f"The {part} version is {version(job_server)}, and most have {version(usual)}."
            yield Finding(
                severity, f"{part.lower()}-differs", message, "Install the same on all servers.", host=job_server.name
            )


def _damaged_operators(job_server: JobServer, server: Server) -> Iterator[Finding]:
    if "operators_error" in server.inspection:
        yield job_server.error("operators-damaged", [], server.inspection["operators_error"], "")
    for vendor, installed in server.inspection.get("operators", {}).items():
        if not installed["intact"]:
            yield job_server.error(
                "operators-damaged", [], f"The installed operators of {vendor} were altered.", _FIX_OPERATORS
            )


def _operators(group: list[JobServer], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """Each architecture apart, since a ready package is another file for each."""
    versions: dict[tuple[str, str], list[tuple[JobServer, str]]] = {}
    known = [
        (job_server, servers[job_server.name].inspection["operators"])
        for job_server in group
        if "operators" in servers[job_server.name].inspection
    ]
    for vendor in dict.fromkeys(vendor for _job_server, installed in known for vendor in installed):
        for job_server, installed in known:
            version = f"version {installed[vendor]['version'][:12]}" if vendor in installed else "none"
            versions.setdefault(
                (vendor, job_server.facts.cpus.architecture if job_server.facts.cpus else ""), []
            ).append((job_server, version))
    for (vendor, _architecture), pairs in versions.items():
        for (job_server, version), (_usual, usual) in minority(pairs, lambda pair: pair[1]):
            message = f"Of the operators of {vendor}, the server has {version}, and most have {usual}."
            yield job_server.error("operators-differ", [], message, _FIX_OPERATORS)
