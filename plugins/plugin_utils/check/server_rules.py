"""What can be wrong with a server as a whole, alone and beside the others."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.lists import format_ids
from ...module_utils.tuning import HCCL_BASE_PORT, HCCL_PORTS
from ..findings import Finding, counted, listed, warning
from ..launch.planning import PortClaim
from ..plan.pods import check_sdids
from ..plan.seats import Seat, check_health
from ..plan.server import Server
from ..rank_table.values import repeats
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
