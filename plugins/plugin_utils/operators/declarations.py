"""Reads the variable ascend_operators. Its keys and types are in schemas/operators.json."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.kernels.vendor_directory import VENDOR_NAME
from ...module_utils.lists import words
from ..options import is_unset, read_with_schema

_BUILD_KEYS = ("ops", "sanitizer", "keep_intermediates")


@dataclass(frozen=True)
class Declaration:
    """One vendor's entry in ascend_operators. `source` and `package` are absolute paths on the controller."""

    vendor: str
    state: str = "present"
    source: str | None = None
    package: str | None = None
    ops: tuple[str, ...] = ()
    sanitizer: bool = False
    keep_intermediates: bool = False
    priority: int = 0


def read_declarations(value: Any) -> list[Declaration]:
    """Raises one error that names every problem."""
    if is_unset(value):
        return []
    declarations = []
    messages = []
    for vendor, settings in read_with_schema(value, "operators", "operators", "ascend_operators").items():
        label = f"ascend_operators.{str(vendor)[:70]}"
        values, problems = _read_settings(settings, label)
        if not isinstance(vendor, str) or not re.fullmatch(VENDOR_NAME, vendor):
            problems.append(f"{label}: That is not a valid vendor name. Use text of up to 64 letters, digits, _ and -.")
        declaration = Declaration(str(vendor), **values)
        declarations.append(declaration)
        messages += problems or _conflicts(declaration, label)
    if messages:
        raise AscendError("\n".join(messages))
    return declarations


def _read_settings(settings: Any, label: str) -> tuple[dict[str, Any], list[str]]:
    """The valid settings, and a message for each invalid one."""
    # The schema's reader stops at the first problem, so it gets one key at a time.
    parts = [settings]
    if isinstance(settings, dict):
        parts = [{key: _split_ops(key, value)} for key, value in settings.items()]
    values: dict[str, Any] = {}
    problems = []
    for part in parts:
        try:
            values.update(read_with_schema(part, "operators", "settings", label))
        except AscendError as error:
            problems.append(str(error))

    for key in ("source", "package"):
        if key in values:
            values[key] = os.path.abspath(os.path.expanduser(values[key]))
    if "ops" in values:
        values["ops"] = tuple(sorted({name.strip() for name in values["ops"]}))
    return values, problems


def _split_ops(key: Any, value: Any) -> Any:
    """`ops` may be text such as `add, mul`, or `add;mul` as build.sh takes it."""
    if key == "ops" and isinstance(value, str):
        return words(value.replace(";", ","))
    return value


def _conflicts(declaration: Declaration, label: str) -> list[str]:
    """Messages about settings that are valid alone, but not together."""
    if declaration.state == "absent":
        return []
    if bool(declaration.source) == bool(declaration.package):
        return [f"{label}: Give either source, a project's directory, or package, a .run file."]
    messages = []
    if declaration.package:
        for key in _BUILD_KEYS:
            if getattr(declaration, key):
                messages.append(f"{label}: {key} needs a build, but a package is already built. Remove {key}.")
    elif declaration.ops and not declaration.vendor.rpartition("_")[0]:
        fix = f"Use {declaration.vendor}_transformer."
        messages.append(f"{label}: A project that takes ops adds a suffix to its vendor's name. {fix}")
    return messages
