"""Reads one setting of a job: first its spelling, since YAML, INI and -e each have their own, then its schema."""

from __future__ import annotations

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.id_ranges import parse_ids
from .. import schemas
from ..findings import shown

_HIGHEST_ID = 1023
_WORDS = ("framework", "state", "table_version", "device_addresses")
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
    if not schemas.validator("jobs", key).is_valid(value):
        wanted = schemas.load("jobs")["definitions"][key]["description"]
        raise AscendError(f"{label} is {shown(value)}. It takes: {wanted}")
    if key == "devices" and isinstance(value, dict):
        return {str(host): _ids(ids, f"{label} of {host}") for host, ids in value.items()}
    if key == "devices":
        return _ids(value, label)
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


def _respelled(key: str, value: Any) -> Any:
    kind = schemas.load("jobs")["definitions"][key].get("type")
    if kind == "boolean" and isinstance(value, (str, int)):
        return _SWITCHES.get(str(value).strip().lower(), value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if kind == "integer" and re.fullmatch("[0-9]{1,9}", text):
        return int(text)
    return text.lower() if key in _WORDS else text


def _ids(value: Any, label: str) -> tuple[int, ...] | None:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # A Chinese keyboard types full-width commas and digits.
    text = unicodedata.normalize("NFKC", text).strip().removeprefix("[").removesuffix("]")
    if text.lower() == "all":
        return None
    try:
        ids = tuple(parse_ids(text, _HIGHEST_ID))
    except ValueError as failure:
        raise AscendError(f"{label} is {shown(value)}: {failure}. Write physical ids such as 0-3,6.") from None
    if not ids:
        raise AscendError(f"{label} names no NPU. Write physical ids such as 0-3,6, or all.")
    return ids
