"""Joins tables of version 1.0 or 1.2 into one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import RefusedError, errors, listed, shown
from .context import Context
from .repair import repair
from .server_list import ServerList, read_server_list
from .text import Document
from .validate import format_of, read, validate

_OWN_KEYS = ("status", "version", "server_count", "server_list", "super_pod_list")
# Renumbering cures these, and the result is checked whole.
_CURED = ("rank-gap", "interleaved-ranks", "interleaved-pods")
# Tolerable in one table, but between two they mean that one server was given twice or under no real address.
_COLLISIONS = ("duplicate-host-address", "loopback-address")


def load_part(document: Document, label: str, tolerated: Sequence[str] = (), promote_pods: bool = True) -> ServerList:
    """A valid table with a server_list. `promote_pods` counts pod data under 1.0, where generators misplace it."""
    try:
        table = repair(document).table
    except AscendError as failure:
        raise AscendError(f"{label}: {failure}") from None
    table_format = format_of(table)
    if promote_pods and "super_pod_list" in table and table.get("version") == "1.0":
        table = {**table, "version": "1.2"}
    verdict = validate(Document(table, document.text, ()), Context())
    faults = [finding for finding in errors(verdict.findings) if finding.rule not in tolerated]
    if table_format not in ("1.0", "1.2") and ("group_list" in table or not faults):
        raise AscendError(f"{label} has the format {table_format}. Give a table of version 1.0 or 1.2.")
    if faults:
        raise RefusedError(f"{label} is not valid.", faults)
    return read_server_list(table, table["version"])


def merge(sources: Sequence[Any], context: Context) -> dict[str, Any]:
    """Servers keep the order of their tables and their old ranks, except that each pod's stand together."""
    if not sources:
        raise AscendError("There is no table to merge.")
    parts = [load_part(read(source), f"Table {number}", _CURED) for number, source in enumerate(sources, 1)]
    without = [number for number, part in enumerate(parts, 1) if not part.pods]
    if 0 < len(without) < len(parts):
        raise AscendError(f"Table {listed(without)} has no super_pod_list, and the others do. Add it there.")
    pods: dict[str | None, list[dict[str, Any]]] = {}
    for part in parts:
        for server in sorted(part.servers, key=lambda server: min(server.ranks)):
            pod = part.pod_of.get(server.node.host or "")
            devices = sorted(server.devices, key=lambda device: device.number("rank_id") or 0)
            entry = {**server.node.fields, "device": [dict(device.fields) for device in devices]}
            pods.setdefault(pod.text("super_pod_id") if pod else None, []).append(entry)
    servers = [server for members in pods.values() for server in members]
    for rank, device in enumerate(device for server in servers for device in server["device"]):
        device["rank_id"] = str(rank)
    table: dict[str, Any] = {
        "status": "completed",
        "version": "1.0" if without else "1.2",
        "server_count": str(len(servers)),
        "server_list": servers,
        **_other_keys(parts),
    }
    if not without:
        table["super_pod_list"] = [
            {"super_pod_id": pod_id, "server_list": [{"server_id": server["server_id"]} for server in members]}
            for pod_id, members in pods.items()
        ]
    findings = validate(Document(table, "", ()), context).findings
    collisions = [finding for finding in findings if finding.rule in _COLLISIONS and len(parts) > 1]
    if errors(findings) or collisions:
        raise RefusedError("The tables do not fit together.", errors(findings) or collisions)
    return table


def _other_keys(parts: list[ServerList]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for part in parts:
        for key, value in part.node.fields.items():
            if key not in _OWN_KEYS and kept.setdefault(key, value) != value:
                raise AscendError(f"The tables disagree on {shown(key)}. Make it the same in all, or remove it.")
    return kept
