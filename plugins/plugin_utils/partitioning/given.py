"""Reads values as users give them: from YAML, from a saved JSON file, or as text from `-e key=value`."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import AscendError
from ..findings import shown, suggestion

LARGEST = 10**18


def parsed(value: Any, label: str, max_mb: int) -> Any:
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


def mapping(value: Any, label: str, keys: Collection[str] | None = None) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise AscendError(f"{label} is {shown(value)}. It must be a mapping.")
    for key in value if keys else ():
        if keys and key not in keys:
            nearest = suggestion(str(key), keys)
            raise AscendError(f"{label} has the unknown key {shown(key)}. {nearest}It takes: {', '.join(keys)}.")
    return value


def items(value: Any, label: str, most: int) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        raise AscendError(f"{label} is {_found(value)}. It must be a list.")
    if len(value) > most:
        raise AscendError(f"{label} has {len(value):,} entries, and the limit is {most:,}. Give fewer.")
    return list(value)


def number(value: Any, label: str, least: float = 0, most: float = LARGEST) -> float:
    found = _numeric(value)
    if found is None or not least <= found <= most:
        raise AscendError(f"{label} is {_found(value)}. Give a number {_span(least, most)}.")
    return float(found)


def whole(value: Any, label: str, least: int = 0, most: int = LARGEST) -> int:
    found = _numeric(value)
    if found is None or not least <= found <= most or found != int(found):
        raise AscendError(f"{label} is {_found(value)}. Give a whole number {_span(least, most)}.")
    return int(found)


def word(value: Any, label: str, choices: Collection[str]) -> str:
    text = str(value).strip().lower().replace("-", "_") if isinstance(value, (str, int)) else ""
    if text not in choices:
        raise AscendError(f"{label} is {_found(value)}. {suggestion(text, choices)}It takes: {', '.join(choices)}.")
    return text


def switch(value: Any, label: str) -> bool:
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
    return "missing" if value is None else shown(value)


def _span(least: float, most: float) -> str:
    return f"from {least:g} to {'1e18' if most == LARGEST else format(most, ',')}"
