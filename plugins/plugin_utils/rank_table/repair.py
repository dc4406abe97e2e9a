"""Turns tables as someone saved them into one clean table, where their meaning is plain."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import RefusedError, errors, join_names, short_repr
from ..options import MAX_DEPTH, TooDeepError
from .context import Context
from .text import REPAIRABLE, Document
from .validate import format_of, read, validate
from .values import ServerList, read_server_list

_STRING_KEYS = frozenset(
    "server_count server_id device_id rank_id device_port host_port backup_device_port super_device_id super_pod_id "
    "group_count instance_count device_count device_num server_num".split()
)


@dataclass(frozen=True)
class Repaired:
    table: dict[str, Any]
    repairs: list[str]


def repair(document: Document) -> Repaired:
    """Only the notation is put right; the rules are `validate`'s business."""
    unclear = [finding for finding in document.findings if finding.rule not in REPAIRABLE]
    if unclear:
        raise RefusedError("The table cannot be read with certainty.", unclear)
    if not isinstance(document.value, dict):
        raise AscendError(f"The table is {short_repr(document.value)}, not a JSON object.")
    table = _strings(document.value, 0, quote=format_of(document.value) != "2.0")
    repairs = list(dict.fromkeys(finding.rule for finding in document.findings))
    if type(table.get("version")) is float:
        table["version"] = str(table["version"])
    return Repaired(table, repairs + (["number-for-string"] if table != document.value else []))


def _strings(value: Any, depth: int, quote: bool) -> Any:
    if depth > MAX_DEPTH:
        raise TooDeepError
    if isinstance(value, list):
        return [_strings(item, depth + 1, quote) for item in value]
    if isinstance(value, dict):
        return {
            key: str(item) if quote and key in _STRING_KEYS and type(item) is int else _strings(item, depth + 1, quote)
            for key, item in value.items()
        }
    return value


def serialise(table: dict[str, Any]) -> bytes:
    try:
        return (json.dumps(table, indent=2, allow_nan=False) + "\n").encode("ascii")
    except ValueError as failure:
        raise AscendError(f"The table cannot be written as JSON: {failure}.") from None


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
        raise AscendError(f"Table {join_names(without)} has no super_pod_list, and the others do. Add it there.")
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
                raise AscendError(f"The tables disagree on {short_repr(key)}. Make it the same in all, or remove it.")
    return kept
