"""report.html: one file with no script and nothing to fetch. Jinja escapes every value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ...module_utils.lists import format_ids
from .ping_plan import KIND_NAMES
from .report import headline

_TEMPLATE = Path(__file__).resolve().parents[3] / "templates" / "report.html.j2"
_MOST_FINDINGS = 1000
_MOST_NPUS_IN_MAP = 64


def render(report: Mapping[str, Any]) -> bytes:
    marks: dict[tuple[str | None, int | None], dict[str, Any]] = {}
    for number, finding in enumerate(report["findings"]):
        # Errors come first, so the first finding about a place is its worst.
        for host in finding.get("hosts") or [finding.get("host")]:
            marks.setdefault((host, finding.get("device")), {**finding, "number": number})
    kinds = dict.fromkeys(ping["kind"] for ping in report["pings"])
    ids = [device["physical_id"] for server in report["servers"] for device in server["devices"]]
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["ids"] = format_ids
    page = environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        report=report,
        headline=headline(report),
        most=_MOST_FINDINGS,
        marks=marks,
        columns=sorted({npu for npu in ids if npu is not None}),
        maps=[_heat_map(kind, [ping for ping in report["pings"] if ping["kind"] == kind], report) for kind in kinds],
    )
    return page.encode("utf-8", "replace")


def _heat_map(kind: str, pings: list[dict[str, Any]], report: Mapping[str, Any]) -> dict[str, Any]:
    """A small cluster is drawn NPU by NPU, and a large one server by server."""
    order = {server["name"]: number for number, server in enumerate(report["servers"])}
    pairs = [((one["host"], one["device"]), (one["target_host"], one["target_device"])) for one in pings]
    by_npu = len({end for pair in pairs for end in pair}) <= _MOST_NPUS_IN_MAP
    if not by_npu:
        pairs = [((source[0], None), (target[0], None)) for source, target in pairs]
    axis = sorted({end for pair in pairs for end in pair}, key=lambda end: (order[end[0]], end[1] or 0))
    index = {end: number for number, end in enumerate(axis)}
    sent: Counter[Any] = Counter()
    lost: Counter[Any] = Counter()
    for pair, ping in zip(pairs, pings):
        sent[pair] += ping["sent"] or 0
        lost[pair] += (ping["sent"] or 0) - (ping["received"] or 0)
    cells = [
        {
            "x": index[target],
            "y": index[source],
            "state": _state(sent[source, target], lost[source, target]),
            "title": f"{_label(source)} to {_label(target)}: {lost[source, target]} of {sent[source, target]} lost",
        }
        for source, target in sent
    ]
    starts = {host: number for number, (host, _npu) in reversed(list(enumerate(axis)))}
    return {
        "kind": KIND_NAMES[kind],
        "unit": "NPU" if by_npu else "server",
        "size": len(axis),
        # Faults are drawn last and large, so that one among thousands shows.
        "cells": sorted(cells, key=lambda cell: cell["state"] != "ok"),
        "labels": sorted(starts.items(), key=lambda label: label[1])[:: len(starts) // 32 + 1],
    }


def _state(sent: int, lost: int) -> str:
    return "unknown" if not sent else "error" if lost == sent else "warning" if lost else "ok"


def _label(end: tuple[str, int | None]) -> str:
    return end[0] if end[1] is None else f"{end[0]} NPU {end[1]}"
