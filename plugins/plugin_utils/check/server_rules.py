"""Rules for whole servers.

RULES holds those that look at one server alone. `check_idle` applies only while no job should run, and
`check_addresses` and `check_versions` compare servers with each other.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from operator import attrgetter, itemgetter

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.lists import format_ids
from ...module_utils.tuning import HCCL_BASE_PORT, HCCL_PORTS
from ..cluster import JobServer, Server, check_health
from ..findings import ERROR, WARNING, Finding, join_names, minority, plural, repeats, warning
from ..launch.planning import PortClaim
from ..rank_table.build_pods import check_sdids
from .fabrics import Fabric, Npu

_COMPLETE_NPU_COUNTS = (1, 2, 4, 8, 16)
# The software whose versions are compared: its name, its fact, and the severity and rule of a difference.
# HCCL refuses peers that have another CANN version.
_VERSIONS = (
    ("driver", "driver_version", WARNING, "driver-differs"),
    ("firmware", "firmware_version", WARNING, "firmware-differs"),
    ("CANN", "cann_version", ERROR, "cann-differs"),
)
_FIX_OPERATORS = "Run kernel_build."


def _health(job_server: JobServer, server: Server) -> Iterator[Finding]:
    yield from check_health(job_server)
    for npu, device in job_server.devices.items():
        # Working 310B boards report Alarm.
        if device.health == "Warning" or (device.health == "Alarm" and job_server.generation != "310b"):
            message = f"NPU {npu} is in {device.health} health."
            fix = f"See: npu-smi info -t health -i {device.card_id} -c {device.chip_id}"
            yield warning("npu-health", message, fix, host=job_server.name, device=npu)


def _cards(job_server: JobServer, server: Server) -> Iterator[Finding]:
    facts = job_server.facts
    npu_count = max(len(facts.pci_npus or ()), len(job_server.devices))
    if facts.dead_cards:
        message = f"npu-smi shows {plural(facts.dead_cards, 'dead card')} (NPU ID -1)."
        yield job_server.error("dead-card", [], message, "Reseat or replace it.")
    elif job_server.generation in ROCE_GENERATIONS and npu_count not in _COMPLETE_NPU_COUNTS:
        message = f"A card is missing: the server has only NPUs {format_ids(job_server.devices)}."
        yield job_server.error("missing-card", [], message, "Reseat or replace it.")


def _hccn_conf(job_server: JobServer, server: Server) -> Iterator[Finding]:
    if job_server.generation in ROCE_GENERATIONS and server.saved_addresses is None:
        fix = "Run with become. If it is missing, create it, or mount it into the container."
        yield job_server.error("hccn-conf-missing", [], "/etc/hccn.conf cannot be read.", fix)


def _root_info(job_server: JobServer, server: Server) -> Iterator[Finding]:
    version = re.search(r'"version"\s*:\s*"([0-9.]+)"', server.inspection.get("root_info", ""))
    if job_server.generation == "950" and version and version[1] != "2.0":
        message = f"/etc/hccl_rootinfo.json has version {version[1]}, and the 950 needs 2.0."
        yield job_server.error("stale-root-info", [], message, "Remove or replace the file.")


RULES = (_health, _cards, _hccn_conf, _root_info)


def check_idle(job_server: JobServer, server: Server, claims: list[PortClaim]) -> Iterator[Finding]:
    """Finds processes on the NPUs, and programs that listen on the ports of HCCL or of a job."""
    for npu, device in job_server.devices.items():
        if device.processes:
            names = join_names(f"{process.name or 'a process'} ({process.pid})" for process in device.processes)
            message = f"NPU {npu} is in use by {names}."
            yield job_server.error("leftover-process", [npu], message, "Stop what runs there.")
    needed = [range(HCCL_BASE_PORT, HCCL_BASE_PORT + HCCL_PORTS)]
    needed.extend(claim.ports for claim in claims)
    taken = []
    for port in server.inspection.get("listening", ()):
        if any(port in ports for ports in needed):
            taken.append(port)
    if taken:
        message = f"Something listens on port {format_ids(taken)}, which HCCL or a launcher needs."
        yield job_server.error("port-in-use", [], message, "Find it with: ss -ltnp")


def check_addresses(fabrics: list[Fabric]) -> Iterator[Finding]:
    """Finds RoCE addresses that are used twice in the cluster, and wrong SDIDs in super pods."""
    npus: list[Npu] = []
    for fabric in fabrics:
        npus.extend(fabric.roce_npus)
    for npu, first in repeats(npus, lambda npu: npu.device.ip):
        message = f"NPU {npu.id} has the address {npu.device.ip}, as has NPU {first.id} of {first.job_server.name}."
        fix = "Set ascend_network, or readdress it with hccn_tool."
        yield npu.job_server.error("duplicate-address", [npu.id], message, fix)
    gateways = {npu.live("gateway") for npu in npus}
    for npu in npus:
        if npu.device.ip in gateways:
            message = f"NPU {npu.id} has the address of other NPUs' gateway, {npu.device.ip}."
            yield npu.job_server.error("duplicate-address", [npu.id], message, "Give it another.")
    for fabric in fabrics:
        in_pods = [server for server in fabric.job_servers if server.facts.super_pod_id is not None]
        yield from check_sdids(in_pods)


def check_versions(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], fabrics: list[Fabric]
) -> Iterator[Finding]:
    """Compares software and custom operators within each fabric, and within each generation that has no RoCE."""
    without_roce: dict[str, list[JobServer]] = {}
    for job_server in job_servers.values():
        yield from _damaged_operators(job_server, servers[job_server.name])
        if job_server.generation not in ROCE_GENERATIONS:
            without_roce.setdefault(job_server.generation, []).append(job_server)
    groups = [fabric.job_servers for fabric in fabrics]
    groups.extend(without_roce.values())
    for group in groups:
        yield from _software_versions(group)
        yield from _operator_versions(group, servers)


def _damaged_operators(job_server: JobServer, server: Server) -> Iterator[Finding]:
    if "operators_error" in server.inspection:
        yield job_server.error("operators-damaged", [], server.inspection["operators_error"], "", is_unknown=True)
    for vendor, installed in server.inspection.get("operators", {}).items():
        if not installed["intact"]:
            message = f"The installed operators of {vendor} were altered."
            yield job_server.error("operators-damaged", [], message, _FIX_OPERATORS)


def _software_versions(group: list[JobServer]) -> Iterator[Finding]:
    for name, fact, severity, rule in _VERSIONS:
        version_of = attrgetter(f"facts.{fact}")
        for server, usual in minority(group, version_of):
            message = f"The {name} version is {version_of(server)}, and most have {version_of(usual)}."
            yield Finding(severity, rule, message, "Install the same on all servers.", host=server.name)


def _operator_versions(group: list[JobServer], servers: Mapping[str, Server]) -> Iterator[Finding]:
    inspected = []
    vendors: list[str] = []
    for job_server in group:
        operators = servers[job_server.name].inspection.get("operators")
        if operators is not None:
            inspected.append((job_server, operators))
            vendors.extend(operators)

    for vendor in dict.fromkeys(vendors):
        # A prebuilt package is a different file for each CPU architecture, so each is compared separately.
        by_architecture: dict[str | None, list[tuple[JobServer, str]]] = {}
        for job_server, operators in inspected:
            architecture = job_server.facts.cpus.architecture if job_server.facts.cpus else ""
            version = f"version {operators[vendor]['version'][:12]}" if vendor in operators else "none"
            by_architecture.setdefault(architecture, []).append((job_server, version))
        for versions in by_architecture.values():
            for (job_server, version), (_server, usual) in minority(versions, itemgetter(1)):
                message = f"Of the operators of {vendor}, the server has {version}, and most have {usual}."
                yield job_server.error("operators-differ", [], message, _FIX_OPERATORS)
