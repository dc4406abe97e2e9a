"""Strips Ansible's tagged, lazy and vaulted wrappers from a value."""

from __future__ import annotations

from collections import UserString
from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils.errors import AscendError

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
