"""Reads one setting of a job or a server: its spelling, which differs in YAML, INI and -e, then its schema."""

from __future__ import annotations

import contextlib
import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import AscendError
from ...module_utils.lists import HIGHEST_NPU, in_ascii, read_ids, words
from .. import schemas
from ..findings import shown
from ..plain import plain

# Longer text is a program's, and so JSON. YAML is far slower to read.
_MOST_YAML = 65536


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
    schema = "jobs" if key in schemas.load("jobs")["definitions"] else "variables"
    definition = schemas.load(schema)["definitions"][key]
    value = evaluated(value, label)
    # GE's own syntax is strict, so the pools stay as they were typed.
    value = value if key == "memory_pools" else _respelled(value, definition)
    if not schemas.validator(schema, key).is_valid(value) or (isinstance(value, float) and math.isnan(value)):
        raise AscendError(f"{label} is {shown(value)}. It takes: {definition['description']}")
    if key == "devices" and isinstance(value, dict):
        return {str(host): _npus(ids, f"{label} of {host}") for host, ids in value.items()}
    if key == "devices":
        return _npus(value, label)
    if key == "reserved_cpus":
        return read_ids(value, label)
    if key == "env":
        return tuple(value.items())
    if key == "table_version" and value != "auto":
        return str(float(value))
    return str(value) if key in ("owner", "group") else value


def evaluated(value: Any, label: str) -> Any:
    """A value whose template worked. `-e key=value` and INI files hand lists and mappings over as text."""
    if isinstance(value, Unevaluable):
        raise AscendError(f"{label} cannot be evaluated: {value.reason}. Correct the variable.")
    return _structure(str(plain(value))) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def host_terms(value: Any) -> list[str]:
    """The hosts, groups and patterns in a list or a text."""
    value = evaluated(value, "hosts")
    return [re.sub("[\uff0c\u3001]", ",", str(term)) for term in (value if isinstance(value, list) else [value])]


# A group's text comes once for each of its servers.
@lru_cache(maxsize=64)
def _structure(text: str) -> Any:
    """What the text would mean in a YAML file; failing that, the text."""
    with contextlib.suppress(ValueError, RecursionError, AscendError):
        return plain(json.loads(text))
    with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError, AscendError):
        # YAML would swallow the host patterns in [all, !node2, &rack1] as a tag and an anchor.
        marks = (yaml.TagToken, yaml.AnchorToken)
        if len(text) <= _MOST_YAML and not any(isinstance(token, marks) for token in yaml.scan(text)):
            return plain(yaml.safe_load(text))
    return text


def _respelled(value: Any, definition: dict[str, Any]) -> Any:
    kind, choices = definition.get("type"), definition.get("enum", ())
    value = value.strip() if isinstance(value, str) else value
    if kind == "boolean" or any(choice is True for choice in choices):
        with contextlib.suppress(TypeError):
            return boolean(value)
    if not isinstance(value, str):
        return value
    if kind in ("integer", "number") and re.fullmatch("[0-9]{1,9}", in_ascii(value)):
        return int(in_ascii(value))
    if kind == "number" and re.fullmatch(r"[0-9]{0,9}\.[0-9]{1,9}", in_ascii(value)):
        return float(in_ascii(value))
    return in_ascii(value).lower() if choices else value


def _npus(value: Any, label: str) -> tuple[int, ...] | None:
    if [word.lower() for word in words(value)] == ["all"]:
        return None
    ids = read_ids(value, label, HIGHEST_NPU, "physical ids")
    if not ids:
        raise AscendError(f"{label} names no NPU. Write physical ids such as 0-3,6, or all.")
    return ids
