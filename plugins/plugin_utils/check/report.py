"""The result of `check`: the content of report.json, and what report.html shows of it."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Optional

from ...module_utils.facts import FORMAT
from ..findings import ERROR, Finding, errors, join_names, npus, plural
from ..runs import FAILED
from .pings import KIND_NAMES, Ping

# A server's name and a physical id. With None for the id, the whole server.
_Place = tuple[str, Optional[int]]

JSON_NAME = "report.json"
PAGE_NAME = "report.html"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

_MAX_FINDINGS_ON_PAGE = 1000
_MAX_JOBS_ON_FIRST_SCREEN = 8
_MAX_NPUS_IN_MAP = 64
_MAX_LABELS_IN_MAP = 32
# The first release's report lacks these.
_WHEN_ABSENT: dict[str, Any] = {"time": None, "changes": None, "maintenance": {}, "versions": [], "scope": {}}


def make_report(
    findings: list[Finding], waived: list[Finding], servers: list[dict[str, Any]], pings: list[Ping]
) -> dict[str, Any]:
    """The core of report.json. Errors come before warnings, and waived findings do not count against `ok`."""
    kept = sorted(findings, key=lambda finding: finding.severity != ERROR)
    return {
        "format": FORMAT,
        "time": format_time(time.time()),
        "ok": not errors(kept),
        "findings": [finding.as_dict() for finding in kept],
        "waived": [finding.as_dict() for finding in waived],
        "servers": servers,
        "pings": list(map(vars, pings)),
    }


def format_time(seconds: float) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def summary_lines(report: Mapping[str, Any]) -> list[str]:
    """What a run prints of its report, besides the findings."""
    lines = [headline(report)]
    if report["changes"]:
        lines.append(f"since {report['changes']['since']}: {_describe_changes(report['changes'])}")
    if report["maintenance"]:
        lines.append(f"in maintenance, and not checked: {join_names(report['maintenance'])}")
    for host, entry in report["maintenance"].items():
        lines.extend(f"{job}: not ready, since {host} is in maintenance" for job in entry["jobs"])
    return lines


def headline(report: Mapping[str, Any]) -> str:
    """The report in one line, such as "1 error and 0 warnings (2 servers, 16 NPUs, 80 pings)"."""
    error_count = _count(finding for finding in report["findings"] if finding["severity"] == ERROR)
    warning_count = _count(report["findings"]) - error_count
    found = f"{plural(error_count, 'error')} and {plural(warning_count, 'warning')}"
    if report["waived"]:
        found += f", {_count(report['waived'])} waived"
    servers = plural(len(report["servers"]), "server")
    devices = plural(sum(len(server["devices"]) for server in report["servers"]), "NPU")
    pings = plural(len(report["pings"]), "ping")
    return f"{found} ({servers}, {devices}, {pings})"


def page_values(report: Mapping[str, Any]) -> dict[str, Any]:
    """The variables of templates/report.html.j2."""
    pings_by_kind: dict[str, list[dict[str, Any]]] = {}
    for ping in report["pings"]:
        pings_by_kind.setdefault(ping["kind"], []).append(ping)
    changes = report.get("changes")
    new = set(map(_identity, changes["new"])) if changes else set()
    return {
        "report": {**_WHEN_ABSENT, **report},
        "jobs": sorted(report.get("job_states", ()), key=lambda job: (not job["down"], job["state"] != FAILED)),
        "max_jobs": _MAX_JOBS_ON_FIRST_SCREEN,
        "changes": _describe_changes(changes) if changes else None,
        "is_new": lambda finding: _identity(finding) in new,
        "not_checked": _not_checked(report["servers"]),
        "headline": headline(report),
        "max_findings": _MAX_FINDINGS_ON_PAGE,
        "marks": _worst_findings(report["findings"]),
        "columns": _physical_ids(report["servers"]),
        "maps": [_heat_map(kind, pings, report["servers"]) for kind, pings in pings_by_kind.items()],
    }


def _count(findings: Iterable[Mapping[str, Any]]) -> int:
    return sum(finding.get("count", 1) for finding in findings)


def _identity(finding: Mapping[str, Any]) -> str:
    return json.dumps(finding)


def _describe_changes(changes: Mapping[str, Any]) -> str:
    text = f"{_count(changes['new'])} new, {_count(changes['fixed'])} fixed"
    if changes["not_rechecked"]:
        text += f", {_count(changes['not_rechecked'])} not checked again"
    return text


def _not_checked(servers: list[dict[str, Any]]) -> dict[tuple[str, str], list[str]]:
    """The servers, with their NPUs, for each check and reason."""
    places: dict[tuple[str, str], list[str]] = {}
    for server in servers:
        if server.get("maintenance"):
            continue
        for skipped in server.get("not_checked", ()):
            is_whole = len(skipped["devices"]) in (0, len(server["devices"]))
            place = server["name"] if is_whole else f"{server['name']} ({npus(skipped['devices'])})"
            places.setdefault((skipped["check"], skipped["reason"]), []).append(place)
    return places


def _worst_findings(findings: list[dict[str, Any]]) -> dict[_Place, dict[str, Any]]:
    """The worst finding about each server and each NPU, with its `number` in the list."""
    worst: dict[_Place, dict[str, Any]] = {}
    for number, finding in enumerate(findings):
        for host in finding.get("hosts") or [finding.get("host")]:
            # Errors come first, so the first finding about a place is its worst.
            if host is not None:
                worst.setdefault((host, finding.get("device")), {**finding, "number": number})
    return worst


def _physical_ids(servers: list[dict[str, Any]]) -> list[int]:
    ids = set()
    for server in servers:
        for device in server["devices"]:
            if device["physical_id"] is not None:
                ids.add(device["physical_id"])
    return sorted(ids)


def _heat_map(kind: str, pings: list[dict[str, Any]], servers: list[dict[str, Any]]) -> dict[str, Any]:
    """A square of sources against targets. A small cluster is drawn NPU by NPU, and a large one server by server."""
    ends = set()
    for ping in pings:
        ends.add((ping["host"], ping["device"]))
        ends.add((ping["target_host"], ping["target_device"]))
    by_npu = len(ends) <= _MAX_NPUS_IN_MAP

    sent: Counter[tuple[_Place, _Place]] = Counter()
    received: Counter[tuple[_Place, _Place]] = Counter()
    for ping in pings:
        source = (ping["host"], ping["device"] if by_npu else None)
        target = (ping["target_host"], ping["target_device"] if by_npu else None)
        sent[source, target] += ping["sent"] or 0
        received[source, target] += ping["received"] or 0

    server_order = {server["name"]: number for number, server in enumerate(servers)}
    axis = sorted(set(chain.from_iterable(sent)), key=lambda place: (server_order[place[0]], place[1] or 0))
    position = {place: number for number, place in enumerate(axis)}
    cells = []
    for (source, target), count in sent.items():
        lost = count - received[source, target]
        title = f"{_label(source)} to {_label(target)}: {lost} of {count} lost"
        cells.append({"x": position[target], "y": position[source], "state": _state(count, lost), "title": title})
    # Faults are drawn last and large, so that one among thousands shows.
    cells.sort(key=lambda cell: cell["state"] != "ok")
    return {
        "kind": KIND_NAMES[kind],
        "unit": "NPU" if by_npu else "server",
        "size": len(axis),
        "cells": cells,
        "labels": _axis_labels(axis),
    }


def _axis_labels(axis: list[_Place]) -> list[tuple[str, int]]:
    """Server names, each with the position at which its NPUs start. In a large cluster, only some servers get one."""
    starts: dict[str, int] = {}
    for position, (host, _npu) in enumerate(axis):
        starts.setdefault(host, position)
    step = len(starts) // _MAX_LABELS_IN_MAP + 1
    return list(starts.items())[::step]


def _state(sent: int, lost: int) -> str:
    if not sent:
        return "unknown"
    if lost == sent:
        return "error"
    return "warning" if lost else "ok"


def _label(place: _Place) -> str:
    host, npu = place
    return host if npu is None else f"{host} NPU {npu}"
