"""Checks a table's keys and types with jsonschema and schemas/rank_table.json, and words the errors as findings.

jsonschema needs seconds for 16,000 devices. The schema looks only at keys, types and empty lists, so it first gets a
sample of the table, in which each list has one item of each shape. It gets the whole table only if the sample fails.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..findings import Finding, error, short_repr
from ..options import MAX_DEPTH, TooDeepError
from ..schemas import schema_validator
from .values import MAX_HOST_LENGTH, decimal

_TYPE_NAMES = {"string": "a string", "integer": "a whole number", "array": "a list", "object": "an object"}
_SAMPLE_VALUES = {str: "", int: 0, float: 0.5, bool: True, type(None): None}


def sample_of(table: dict[str, Any]) -> Any:
    """A small table that passes the schema exactly if `table` does. Raises TooDeepError."""
    return _value_with(_shape_of(table, 0))


def check_shape(table: dict[str, Any], sample: Any, definition: str, code: str | None) -> Iterator[Finding]:
    """`code` is the error code that HCCL prints for a missing key or a wrong type."""
    validator = schema_validator("rank_table", definition)
    if validator.is_valid(sample):
        return
    incomplete_objects = set()
    for failure in validator.iter_errors(table):
        path = "".join(f"/{step}" for step in failure.absolute_path)
        if failure.validator == "required":
            # jsonschema gives one error for each missing key, but names the key only in its message.
            if path in incomplete_objects:
                continue
            incomplete_objects.add(path)
        for finding in _describe(failure, path, code):
            yield _with_server_and_npu(finding, table)


def _describe(failure: Any, path: str, code: str | None) -> Iterator[Finding]:
    name = "the table"
    for step in failure.absolute_path:
        if isinstance(step, str):
            name = step
    if failure.validator == "required":
        for key in failure.validator_value:
            if key not in failure.instance:
                yield error("missing-key", f"{key} is missing.", "Add it.", path=f"{path}/{key}", code=code)
    elif failure.validator == "minItems":
        yield error("empty-list", f"{name} is empty.", "List at least one item.", path=path)
    elif failure.validator == "type":
        yield _wrong_type(name, failure.instance, failure.validator_value, path, code)


def _wrong_type(name: str, value: Any, expected: str, path: str, code: str | None) -> Finding:
    if expected == "string" and type(value) in (int, float):
        message = f"{name} is the number {short_repr(value)}, and HCCL reads only strings."
        return error("number-for-string", message, "Put it in double quotes.", path=path, code=code)
    is_list_item = path.rpartition("/")[2].isdigit()
    subject = f"An item of {name}" if is_list_item else name
    fix = f"Make it {_TYPE_NAMES[expected]}."
    return error("wrong-type", f"{subject} is {short_repr(value)}.", fix, path=path, code=code)


def _with_server_and_npu(finding: Finding, table: dict[str, Any]) -> Finding:
    """Adds the server and the NPU that the finding's path goes through."""
    value: Any = table
    for step in (finding.path or "").split("/")[1:-1]:
        value = value[int(step) if isinstance(value, list) else step]
        if not isinstance(value, dict):
            continue
        if isinstance(value.get("server_id"), str):
            finding = replace(finding, host=value["server_id"][:MAX_HOST_LENGTH])
        if "device_id" in value:
            finding = replace(finding, device=decimal(value["device_id"]))
    return finding


def _shape_of(value: Any, depth: int) -> object:
    """An object becomes a tuple of keys and shapes, a list the set of its items' shapes, and the rest its type."""
    if depth > MAX_DEPTH:
        raise TooDeepError
    if isinstance(value, dict):
        fields = []
        for key, item in value.items():
            # Nearly every value is a string, so this saves most of the calls.
            fields.append((key, str if type(item) is str else _shape_of(item, depth + 1)))
        return tuple(fields)
    if isinstance(value, list):
        return frozenset(_shape_of(item, depth + 1) for item in value)
    return type(value)


def _value_with(shape: Any) -> Any:
    if isinstance(shape, tuple):
        return {key: _value_with(item) for key, item in shape}
    if isinstance(shape, frozenset):
        return [_value_with(item) for item in shape]
    return _SAMPLE_VALUES[shape]
