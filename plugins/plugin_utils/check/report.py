"""report.json, and report.html: one file with no script and nothing to fetch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jinja2

from ...module_utils.facts import FORMAT, as_plain
from ...module_utils.lists import format_ids
from ..cluster import Server
from ..findings import ERROR, Finding, errors, plural
from ..plan.plan import Plan
from .pings import KIND_NAMES, Ping

_SERVER_FACTS = ("generation", "host_ip", "super_pod_id", "driver_version", "firmware_version", "cann_version")
_DEVICE_FACTS = ("physical_id", "name", "health", "ip", "numa_node")
_PORT_VALUES = ("link", "speed", "mtu", "tls", "switch_port")


def describe_servers(servers: Mapping[str, Server], plan: Plan) -> list[dict[str, Any]]:
    uses: dict[tuple[str, int | None], dict[str, Any]] = {}
    for draft in (job.job_files for job in plan.jobs if job.job_files):
        shares = {place.job_server.name: place.shares for place in draft.places}
        for rank, (host, npu) in enumerate(
            (job_server.name, npu) for job_server in draft.job_servers for npu in job_server.devices
        ):
            share = shares.get(host, {}).get(npu)
            uses[host, npu] = {
                "job": draft.job.name,
                "rank": rank if draft.table else None,
                "cpus": share.cpus if share else None,
            }
    return [_server(server, uses) for server in servers.values() if server.in_run]


def _server(server: Server, uses: Mapping[tuple[str, int | None], dict[str, Any]]) -> dict[str, Any]:
    facts = server.facts
    live: dict[int | None, Mapping[str, str]] = {npu: port.live for npu, port in server.ports.items()}
    devices = [
        {
            **{key: getattr(device, key) for key in _DEVICE_FACTS},
            **{key: live.get(device.physical_id, {}).get(key) for key in _PORT_VALUES},
            **uses.get((server.name, device.physical_id), dict.fromkeys(("job", "rank", "cpus"))),
        }
        for device in (facts.devices if facts else ())
    ]
    return {
        "name": server.name,
        "answered": facts is not None,
        **{key: getattr(facts, key, None) for key in _SERVER_FACTS},
        "numa_nodes": as_plain(facts.numa_nodes or ()) if facts else [],
        "devices": devices,
    }


def make_report(
    findings: list[Finding], waived_rules: Collection[str], servers: list[dict[str, Any]], pings: list[Ping]
) -> dict[str, Any]:
    kept = sorted((one for one in findings if one.rule not in waived_rules), key=lambda one: one.severity != ERROR)
    return {
        "format": FORMAT,
        "ok": not errors(kept),
        "findings": [finding.as_dict() for finding in kept],
        "waived": [finding.as_dict() for finding in findings if finding.rule in waived_rules],
        "servers": servers,
        "pings": list(map(vars, pings)),
    }


def headline(report: Mapping[str, Any]) -> str:
    faults = sum(finding["severity"] == ERROR for finding in report["findings"])
    found = f"{plural(faults, 'error')} and {plural(len(report['findings']) - faults, 'warning')}"
    npus = sum(len(server["devices"]) for server in report["servers"])
    waived = f", {len(report['waived'])} waived" if report["waived"] else ""
    checked = (
        f"{plural(len(report['servers']), 'server')}, {plural(npus, 'NPU')}, {plural(len(report['pings']), 'ping')}"
    )
    return f"{found}{waived} ({checked})"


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
