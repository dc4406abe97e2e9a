"""Holds a table against the keys and types of schemas/rank_table.json."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..findings import Finding, error, short_repr
from ..options import MAX_DEPTH, TooDeepError, schema_validator
from .values import decimal

_WORDS = {"string": "a string", "integer": "a whole number", "array": "a list", "object": "an object"}
_SAMPLES = {str: "", int: 0, float: 0.5, bool: True, type(None): None}


class Shape:
    """The schema looks only at keys, types and empty lists, so one of each kind of item stands for all its like.

    That spares jsonschema 16,000 equal devices. The whole table is walked only when there is something to find.
    """

    def __init__(self, table: dict[str, Any]) -> None:
        self._table = table
        self._outline = _sample(_kind(table, 0))

    def findings(self, definition: str, code: str | None) -> Iterator[Finding]:
        return map(self._placed, self._findings(definition, code))

    def _placed(self, finding: Finding) -> Finding:
        """With the server and NPU that the pointer passes through."""
        value: Any = self._table
        for step in (finding.path or "").split("/")[1:-1]:
            value = value[int(step) if isinstance(value, list) else step]
            if isinstance(value, dict) and isinstance(value.get("server_id"), str):
                finding = replace(finding, host=value["server_id"][:70])
            if isinstance(value, dict) and "device_id" in value:
                finding = replace(finding, device=decimal(value["device_id"]))
        return finding

    def _findings(self, definition: str, code: str | None) -> Iterator[Finding]:
        validator = schema_validator("rank_table", definition)
        if validator.is_valid(self._outline):
            return
        reported = set()
        for failure in validator.iter_errors(self._table):
            path = "".join(f"/{step}" for step in failure.absolute_path)
            name = next((step for step in reversed(failure.absolute_path) if isinstance(step, str)), "the table")
            if failure.validator == "required" and path not in reported:
                reported.add(path)
                for key in failure.validator_value:
                    if key not in failure.instance:
                        yield error("missing-key", f"{key} is missing.", "Add it.", path=f"{path}/{key}", code=code)
            elif failure.validator == "minItems":
                yield error("empty-list", f"{name} is empty.", "List at least one item.", path=path)
            elif failure.validator == "type":
                yield _wrong_type(name, failure.instance, failure.validator_value, path, code)


def _wrong_type(name: str, value: Any, desired: str, path: str, code: str | None) -> Finding:
    if desired == "string" and type(value) in (int, float):
        message = f"{name} is the number {short_repr(value)}, and HCCL reads only strings."
        return error("number-for-string", message, "Put it in double quotes.", path=path, code=code)
    subject = f"An item of {name}" if path.rpartition("/")[2].isdigit() else name
    return error(
        "wrong-type", f"{subject} is {short_repr(value)}.", f"Make it {_WORDS[desired]}.", path=path, code=code
    )


def _kind(value: Any, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise TooDeepError
    if isinstance(value, dict):
        return tuple([(key, str if type(item) is str else _kind(item, depth + 1)) for key, item in value.items()])
    if isinstance(value, list):
        return frozenset({_kind(item, depth + 1) for item in value})
    return type(value)


def _sample(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return {key: _sample(item) for key, item in kind}
    if isinstance(kind, frozenset):
        return [_sample(item) for item in kind]
    return _SAMPLES[kind]
