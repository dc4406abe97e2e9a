"""Turns a table as someone saved it into a clean one, where its meaning is plain."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import RefusedError, shown
from ..plain import MAX_DEPTH, TooDeepError
from .text import REPAIRABLE, Document
from .validate import format_of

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
        raise AscendError(f"The table is {shown(document.value)}, not a JSON object.")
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
