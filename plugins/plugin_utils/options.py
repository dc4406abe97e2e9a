"""Reads values as users give them: in YAML, in an INI file, in a saved JSON file, or as text from `-e key=value`."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections import UserString
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils.errors import AscendError
from ..module_utils.lists import HIGHEST_NPU, in_ascii, read_ids, words
from .findings import short_repr, suggestion

# Longer text is a program's, and so JSON. YAML is far slower to read.
_MOST_YAML = 65536


@dataclass(frozen=True)
class Unevaluable:
    """Stands for a variable whose template failed."""

    reason: str


def job_keys() -> list[str]:
    return list(load_schema("jobs")["definitions"]["job"]["properties"])


def is_unset(value: Any) -> bool:
    # Before ansible-core 2.19, a template that gives null gives an empty string.
    return value is None or value == ""


def read_setting(key: str, value: Any, label: str) -> Any:
    """`label` is what the user called it. Devices come back as ids, None for all, or a mapping to these."""
    schema = "jobs" if key in load_schema("jobs")["definitions"] else "variables"
    definition = load_schema(schema)["definitions"][key]
    value = evaluated(value, label)
    # GE's own syntax is strict, so the pools stay as they were typed.
    value = value if key == "memory_pools" else _respelled(value, definition)
    if not schema_validator(schema, key).is_valid(value) or (isinstance(value, float) and math.isnan(value)):
        raise AscendError(f"{label} is {short_repr(value)}. It takes: {definition['description']}")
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


LARGEST = 10**18


def read_json(value: Any, label: str, max_mb: int) -> Any:
    """JSON text becomes its value. Anything else is returned as it is."""
    if not isinstance(value, (str, bytes)):
        return value
    if len(value) > max_mb * 2**20:
        raise AscendError(f"{label} is larger than the limit of {max_mb} MB. Check that it is the right file.")
    try:
        # As bytes, so that json tells the encoding: the lookup `file` hands UTF-16 over undecoded.
        return json.loads(value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value)
    except json.JSONDecodeError as failure:
        fix = "Correct that line." if "{" in failure.doc else "Give the file's content, as lookup('file', PATH) does."
        raise AscendError(f"{label} is not JSON: {failure.msg}, in line {failure.lineno}. {fix}") from None
    except UnicodeError:
        raise AscendError(f"{label} holds bytes that are not text. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        raise AscendError(f"{label} is nested too deeply, or holds a huge number. Check the file.") from None


def read_mapping(value: Any, label: str, keys: Collection[str] | None = None) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise AscendError(f"{label} is {short_repr(value)}. It must be a mapping.")
    for key in value if keys else ():
        if keys and key not in keys:
            nearest = suggestion(str(key), keys)
            raise AscendError(f"{label} has the unknown key {short_repr(key)}. {nearest}It takes: {', '.join(keys)}.")
    return value


def read_list(value: Any, label: str, most: int) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        raise AscendError(f"{label} is {_found(value)}. It must be a list.")
    if len(value) > most:
        raise AscendError(f"{label} has {len(value):,} entries, and the limit is {most:,}. Give fewer.")
    return list(value)


def read_number(value: Any, label: str, least: float = 0, most: float = LARGEST) -> float:
    found = _numeric(value)
    if found is None or not least <= found <= most:
        raise AscendError(f"{label} is {_found(value)}. Give a number {_span(least, most)}.")
    return float(found)


def read_integer(value: Any, label: str, least: int = 0, most: int = LARGEST) -> int:
    found = _numeric(value)
    if found is None or not least <= found <= most or found != int(found):
        raise AscendError(f"{label} is {_found(value)}. Give a whole number {_span(least, most)}.")
    return int(found)


def read_choice(value: Any, label: str, choices: Collection[str]) -> str:
    text = str(value).strip().lower().replace("-", "_") if isinstance(value, (str, int)) else ""
    if text not in choices:
        raise AscendError(f"{label} is {_found(value)}. {suggestion(text, choices)}It takes: {', '.join(choices)}.")
    return text


def read_boolean(value: Any, label: str) -> bool:
    try:
        return bool(boolean(value))
    except TypeError:
        raise AscendError(f"{label} is {_found(value)}. Give true or false.") from None


def _numeric(value: Any) -> float | None:
    if isinstance(value, str) and len(value) < 100:
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                pass
    return value if isinstance(value, (int, float)) and not isinstance(value, bool) else None


def _found(value: Any) -> str:
    return "missing" if value is None else short_repr(value)


def _span(least: float, most: float) -> str:
    return f"from {least:g} to {'1e18' if most == LARGEST else format(most, ',')}"


_DIRECTORY = Path(__file__).resolve().parents[2] / "schemas"


@cache
def load_schema(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
    return schema


@cache
def schema_validator(name: str, definition: str) -> Any:
    """A validator for one of a schema's definitions."""
    try:
        # Imported late: it is slow to load, and only planning and validation need it.
        import jsonschema
    except ImportError:
        raise AscendError("The controller lacks jsonschema. Run, in Ansible's Python: pip install jsonschema") from None
    schema = load_schema(name)
    return jsonschema.Draft4Validator({**schema["definitions"][definition], "definitions": schema["definitions"]})


MAX_DEPTH = 64


class TooDeepError(AscendError):
    def __init__(self) -> None:
        super().__init__(f"The value is nested more than {MAX_DEPTH} levels deep.")


def plain(value: Any, depth: int = 0) -> Any:
    """Only dict, list, str, int, float, bool and None come out; any other value becomes its text."""
    if value is None or type(value) in (str, int, bool, float):
        return value
    if depth > MAX_DEPTH:
        raise TooDeepError
    if isinstance(value, str):
        # Ansible's unsafe text survives str().
        return str.__str__(value)
    if isinstance(value, Mapping):
        return {_key(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    vaulted = hasattr(value, "__ENCRYPTED__")
    if isinstance(value, Sequence) and not isinstance(value, (bytes, UserString)) and not vaulted:
        return [plain(item, depth + 1) for item in value]
    return str(value)


def _key(key: Any) -> Any:
    return str(key) if isinstance(key, (tuple, frozenset)) else plain(key)
