"""Reads ascend_operators."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import AscendError
from ...module_utils.kernels.vendor_directory import VENDOR_NAME
from ...module_utils.lists import words
from ..findings import short_repr, suggestion
from ..options import evaluated, is_unset

_BUILD_KEYS = ("ops", "sanitizer", "keep_intermediates")
_EXAMPLE = "{customize: {source: ops/add_custom}}"


@dataclass(frozen=True)
class Declaration:
    """`source` and `package` are absolute paths on the controller."""

    vendor: str
    state: str = "present"
    source: str | None = None
    package: str | None = None
    ops: tuple[str, ...] = ()
    sanitizer: bool = False
    keep_intermediates: bool = False
    priority: int = 0


def read_declarations(value: Any) -> list[Declaration]:
    """Raises one error that names every fault."""
    value = {} if is_unset(value) else evaluated(value, "ascend_operators")
    if not isinstance(value, dict):
        raise AscendError(
            f"ascend_operators is {short_repr(value)}. Give a mapping by vendor name, such as {_EXAMPLE}."
        )
    declarations, faults = [], []
    for vendor, settings in value.items():
        label = f"ascend_operators.{str(vendor)[:70]}"
        values, problems = _read_settings(settings)
        if not isinstance(vendor, str) or not re.fullmatch(VENDOR_NAME, vendor):
            problems.append("That is no vendor name. Use text of up to 64 letters, digits, _ and -.")
        declarations.append(Declaration(str(vendor), **values))
        faults += [f"{label}: {problem}" for problem in problems or _conflicts(declarations[-1])]
    if faults:
        raise AscendError("\n".join(faults))
    return declarations


def _read_settings(settings: Any) -> tuple[dict[str, Any], list[str]]:
    if not isinstance(settings, dict):
        return {}, [f"It is {short_repr(settings)}. Give a mapping with source, package or state."]
    values, problems = {}, []
    for key, value in settings.items():
        if key not in _READERS:
            problems.append(
                f"The key {short_repr(key)} is unknown. {suggestion(str(key), _READERS)}Use: {', '.join(_READERS)}."
            )
        elif not is_unset(value):
            read, desired = _READERS[key]
            try:
                values[key] = read(value)
            except (ValueError, TypeError):
                problems.append(f"{key} is {short_repr(value)}. Give {desired}.")
    return values, problems


def _conflicts(one: Declaration) -> list[str]:
    if one.state == "absent":
        return []
    if bool(one.source) == bool(one.package):
        return ["Give either source, a project's directory, or package, a .run file."]
    if one.package:
        return [f"{key} needs a build, but a package is ready. Remove it." for key in _BUILD_KEYS if getattr(one, key)]
    if one.ops and not one.vendor.rpartition("_")[0]:
        return [f"A project that takes ops adds a suffix to its vendor's name. Use {one.vendor}_transformer."]
    return []


def _state(value: Any) -> str:
    return _matching("present|absent", str(value).lower())


def _path(value: Any) -> str:
    if not isinstance(value, str) or b"\0" in os.fsencode(value):
        raise ValueError(value)
    return os.path.abspath(os.path.expanduser(value))


def _ops(value: Any) -> tuple[str, ...]:
    names = words(value.replace(";", ",")) if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(value)
    return tuple(sorted({_matching("[A-Za-z0-9_]{1,128}", name) for name in names}))


def _priority(value: Any) -> int:
    return int(_matching("[+-]?[0-9]{1,6}", str(value)))


def _matching(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text.strip()):
        raise ValueError(text)
    return text.strip()


_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "state": (_state, "present or absent"),
    "source": (_path, "the path of a directory on the controller"),
    "package": (_path, "the path of a .run file on the controller"),
    "ops": (_ops, "a list of operator names, each of letters, digits and _"),
    "sanitizer": (boolean, "true or false"),
    "keep_intermediates": (boolean, "true or false"),
    "priority": (_priority, "a whole number of up to six digits"),
}
