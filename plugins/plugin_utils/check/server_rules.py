"""What can be wrong with a server as a whole, alone and beside the others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from operator import attrgetter

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.lists import format_ids
from ...module_utils.tuning import HCCL_BASE_PORT, HCCL_PORTS
from ..cluster import Seat, Server, check_health
from ..findings import ERROR, WARNING, Finding, counted, listed, minority, repeats, warning
from ..launch.planning import PortClaim
from ..rank_table.build_pods import check_sdids
from .fabrics import Fabric

_WHOLE_SERVERS = (1, 2, 4, 8, 16)


def check_server(seat: Seat, server: Server) -> Iterator[Finding]:
    facts = seat.facts
    yield from check_health(seat)
    for npu, device in seat.devices.items():
        # Working 310B boards report Alarm.
        if device.health == "Warning" or (device.health == "Alarm" and seat.generation != "310b"):
            fix = f"See: npu-smi info -t health -i {device.card_id} -c {device.chip_id}"
            yield warning("npu-health", f"NPU {npu} is in {device.health} health.", fix, host=seat.name, device=npu)
    on_bus = len(facts.pci_npus or ())
    if facts.dead_cards:
        message = f"npu-smi shows {counted(facts.dead_cards, 'dead card')} (NPU ID -1)."
        yield seat.error("dead-card", [], message, "Reseat or replace it.")
    elif seat.generation in ROCE_GENERATIONS and max(on_bus, len(seat.devices)) not in _WHOLE_SERVERS:
        message = f"A card is missing: the server has only NPUs {format_ids(seat.devices)}."
        yield seat.error("missing-card", [], message, "Reseat or replace it.")
    if seat.generation in ROCE_GENERATIONS and server.saved_addresses is None:
        fix = "Run with become. If it is missing, create it, or mount it into the container."
        yield seat.error("hccn-conf-missing", [], "/etc/hccn.conf cannot be read.", fix)
    version = re.search(r'"version"\s*:\s*"([0-9.]+)"', server.inspection.get("root_info", ""))
    if seat.generation == "950" and version and version[1] != "2.0":
        message = f"/etc/hccl_rootinfo.json has version {version[1]}, and the 950 needs 2.0."
        yield seat.error("stale-root-info", [], message, "Remove or replace the file.")


def check_idle(seat: Seat, server: Server, claims: list[PortClaim]) -> Iterator[Finding]:
    for npu, device in seat.devices.items():
        if device.processes:
            names = listed(f"{process.name or 'a process'} ({process.pid})" for process in device.processes)
            yield seat.error("leftover-process", [npu], f"NPU {npu} is in use by {names}.", "Stop what runs there.")
    ranges = [range(HCCL_BASE_PORT, HCCL_BASE_PORT + HCCL_PORTS), *(claim.ports for claim in claims)]
    taken = [port for port in server.inspection.get("listening", ()) if any(port in ports for ports in ranges)]
    if taken:
        message = f"Something listens on port {format_ids(taken)}, which HCCL or a launcher needs."
        yield seat.error("port-in-use", [], message, "Find it with: ss -ltnp")


def check_cluster(fabrics: list[Fabric]) -> Iterator[Finding]:
    addressed = [npu for fabric in fabrics for npu in fabric.wired]
    for npu, first in repeats(addressed, lambda npu: npu.device.ip):
        message = f"NPU {npu.id} has the address {npu.device.ip}, as has NPU {first.id} of {first.seat.name}."
        yield npu.seat.error(
            "duplicate-address", [npu.id], message, "Set ascend_network, or readdress it with hccn_tool."
        )
    gateways = {npu.live("gateway") for npu in addressed}
    for npu in (npu for npu in addressed if npu.device.ip in gateways):
        message = f"NPU {npu.id} has the address of other NPUs' gateway, {npu.device.ip}."
        yield npu.seat.error("duplicate-address", [npu.id], message, "Give it another.")
    for fabric in fabrics:
        yield from check_sdids([seat for seat in fabric.seats if seat.facts.super_pod_id is not None])


# HCCL refuses peers of another CANN version.
_PARTS = (("driver", WARNING), ("firmware", WARNING), ("CANN", ERROR))
_FIX_OPERATORS = "Run kernel_build."


def check_versions(
    seats: Mapping[str, Seat], servers: Mapping[str, Server], fabrics: list[Fabric]
) -> Iterator[Finding]:
    unwired: dict[str, list[Seat]] = {}
    for seat in seats.values():
        if seat.generation not in ROCE_GENERATIONS:
            unwired.setdefault(seat.generation, []).append(seat)
        yield from _damaged_operators(seat, servers[seat.name])
    for group in [*(fabric.seats for fabric in fabrics), *unwired.values()]:
        yield from _driver_firmware_and_cann(group)
        yield from _operators(group, servers)


def _driver_firmware_and_cann(group: list[Seat]) -> Iterator[Finding]:
    for part, severity in _PARTS:
        version = attrgetter(f"facts.{part.lower()}_version")
        for seat, usual in minority(group, version):
            message = f"The {part} version is {version(seat)}, and most have {version(usual)}."
            yield Finding(
                severity, f"{part.lower()}-differs", message, "Install the same on all servers.", host=seat.name
            )


def _damaged_operators(seat: Seat, server: Server) -> Iterator[Finding]:
    if "operators_error" in server.inspection:
        yield seat.error("operators-damaged", [], server.inspection["operators_error"], "")
    for vendor, installed in server.inspection.get("operators", {}).items():
        if not installed["intact"]:
            yield seat.error(
                "operators-damaged", [], f"The installed operators of {vendor} were altered.", _FIX_OPERATORS
            )


def _operators(group: list[Seat], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """Each architecture apart, since a ready package is another file for each."""
    versions: dict[tuple[str, str], list[tuple[Seat, str]]] = {}
    known = [
        (seat, servers[seat.name].inspection["operators"])
        for seat in group
        if "operators" in servers[seat.name].inspection
    ]
    for vendor in dict.fromkeys(vendor for _seat, installed in known for vendor in installed):
        for seat, installed in known:
            version = f"version {installed[vendor]['version'][:12]}" if vendor in installed else "none"
            versions.setdefault((vendor, seat.facts.cpus.architecture if seat.facts.cpus else ""), []).append(
                (seat, version)
            )
    for (vendor, _architecture), pairs in versions.items():
        for (seat, version), (_usual, usual) in minority(pairs, lambda pair: pair[1]):
            message = f"Of the operators of {vendor}, the server has {version}, and most have {usual}."
            yield seat.error("operators-differ", [], message, _FIX_OPERATORS)
