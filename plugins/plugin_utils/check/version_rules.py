"""Software that differs between servers that work together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from operator import attrgetter

from ...module_utils.facts import ROCE_GENERATIONS
from ..findings import ERROR, WARNING, Finding
from ..plan.seats import Seat
from ..plan.server import Server
from ..rank_table.values import minority
from .fabrics import Fabric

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
