"""Reads one setting of a job or a server: its spelling, which differs in YAML, INI and -e, then its schema."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.id_ranges import HIGHEST_CPU, parse_ids
from .. import schemas
from ..findings import shown

_HIGHEST_ID = 1023
_WORDS = ("framework", "state", "table_version", "device_addresses", "host_tuning", "pings")
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Unevaluable:
    """Stands for a variable whose template failed."""

    reason: str


def job_keys() -> list[str]:
    return list(schemas.load("jobs")["definitions"]["job"]["properties"])


def is_unset(value: Any) -> bool:
    # Before ansible-core 2.19, a template that gives null gives an empty string.
    return value is None or value == ""


def read_setting(key: str, value: Any, label: str) -> Any:
    """`label` is what the user called it. Devices come back as ids, None for all, or a mapping to these."""
    value = _respelled(key, evaluated(value, label))
    if not schemas.validator(_schema_of(key), key).is_valid(value) or (isinstance(value, float) and math.isnan(value)):
        wanted = schemas.load(_schema_of(key))["definitions"][key]["description"]
        raise AscendError(f"{label} is {shown(value)}. It takes: {wanted}")
    if key == "devices" and isinstance(value, dict):
        return {str(host): _ids(ids, f"{label} of {host}") for host, ids in value.items()}
    if key == "devices":
        return _ids(value, label)
    if key == "reserved_cpus":
        return _numbers(value, label, HIGHEST_CPU, "CPU numbers")
    if key == "env":
        return tuple(value.items())
    return str(value) if key in ("owner", "group", "table_version") else value


def evaluated(value: Any, label: str) -> Any:
    """A value whose template worked. `-e` and INI files hand lists and mappings over as JSON text."""
    if isinstance(value, Unevaluable):
        raise AscendError(f"{label} cannot be evaluated: {value.reason}. Correct the variable.")
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _schema_of(key: str) -> str:
    return "jobs" if key in schemas.load("jobs")["definitions"] else "variables"


def _respelled(key: str, value: Any) -> Any:
    kind = schemas.load(_schema_of(key))["definitions"][key].get("type")
    if (kind == "boolean" or key == "host_tuning") and isinstance(value, (str, int)):
        value = _SWITCHES.get(str(value).strip().lower(), value)
    if not isinstance(value, str) or key == "memory_pools":
        return value
    text = value.strip()
    if kind in ("integer", "number") and re.fullmatch("[0-9]{1,9}", text):
        return int(text)
    if kind == "number" and re.fullmatch(r"[0-9]{0,9}\.[0-9]{1,9}", text):
        return float(text)
    return text.lower() if key in _WORDS else text


def _ids(value: Any, label: str) -> tuple[int, ...] | None:
    if str(value).strip().lower() == "all":
        return None
    ids = _numbers(value, label, _HIGHEST_ID, "physical ids")
    if not ids:
        raise AscendError(f"{label} names no NPU. Write physical ids such as 0-3,6, or all.")
    return ids


def _numbers(value: Any, label: str, highest: int, kind: str) -> tuple[int, ...]:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # A Chinese keyboard types full-width commas and digits.
    text = unicodedata.normalize("NFKC", text).strip().removeprefix("[").removesuffix("]")
    try:
        return tuple(parse_ids(text, highest))
    except ValueError as failure:
        raise AscendError(f"{label} is {shown(value)}: {failure}. Write {kind} such as 0-3,6.") from None
