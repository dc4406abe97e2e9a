"""Gives the roles' variables the types that their argument specs name.

Ansible's own check of a role's arguments is a task on every host, so our playbooks leave it out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ansible.module_utils.common import validation
from ansible.module_utils.common.yaml import yaml_load

from ...module_utils.errors import AscendError
from ..findings import short_repr
from ..options import evaluated

# Every workflow reads these.
COMMON_SETTINGS = ("root", "tool_timeout", "parallel_queries", "config_dir", "log_dir", "state_dir")

_ROLES = Path(__file__).resolve().parents[3] / "roles"
_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "bool": (validation.check_type_bool, "true or false"),
    "float": (validation.check_type_float, "a number"),
    "int": (validation.check_type_int, "a whole number"),
    "str": (validation.check_type_str, "text"),
}


def with_types(host: str, names: Iterable[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """A variable that is not set gets its default. Lists and raw values are left to the code that reads them."""
    typed = {}
    for name in names:
        spec = _specs()[name]
        value = values.get(name)
        if value is None:
            typed[name] = spec.get("default")
        elif spec["type"] in _TYPES:
            typed[name] = _convert(f"{host}: {name}", value, spec)
    return typed


def _convert(label: str, value: Any, spec: Mapping[str, Any]) -> Any:
    convert, wanted = _TYPES[spec["type"]]
    try:
        typed = convert(evaluated(value, label) if not isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise AscendError(f"{label} is {short_repr(value)}. Give {wanted}.") from None
    if "choices" in spec and typed not in spec["choices"]:
        raise AscendError(f"{label} is {short_repr(value)}. Give one of: {', '.join(spec['choices'])}.")
    return typed


@cache
def _specs() -> dict[str, Mapping[str, Any]]:
    specs = {}
    for path in _ROLES.glob("*/meta/argument_specs.yml"):
        specs.update(yaml_load(path.read_text(encoding="utf-8"))["argument_specs"]["main"].get("options", {}))
    return specs
