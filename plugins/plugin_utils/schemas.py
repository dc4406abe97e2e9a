"""Loads the JSON Schemas in schemas/, and turns jsonschema's errors into messages with a fix."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.lists import in_ascii
from .findings import is_env_key, short_repr, suggestion

_SCHEMA_DIRECTORY = Path(__file__).resolve().parents[2] / "schemas"

_COMMAND_WORD = re.compile(r"(command|args|container_options)\[\d+\]$")

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}


@dataclass(frozen=True, repr=False)
class Invalid:
    """Wraps a value so that it fails every type and every choice.

    jsonschema accepts NaN as a number, and prints the whole of a value that it refuses, however large that is.
    """

    value: Any

    def __repr__(self) -> str:
        return short_repr(self.value)


@cache
def load_schema(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((_SCHEMA_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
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


def describe_schema_error(error: Any, label: str) -> str:
    """The message for a jsonschema error. Its fix is the `description` of the schema node that failed."""
    error = _error_in_branch(error)
    for step in error.absolute_path:
        label = child_label(label, step)
    schema = error.schema
    value = error.instance.value if isinstance(error.instance, Invalid) else error.instance
    properties = schema.get("properties", {})

    if error.validator == "additionalProperties":
        key = next(key for key in value if property_schema(schema, key) is None)
        known = ", ".join(properties) + "." if properties else _expected(schema)
        nearest = suggestion(str(key), properties)
        return f"{label or 'The mapping'} has the unknown key {short_repr(key)}. {nearest}It takes: {known}"
    if error.validator == "required":
        key = next(key for key in error.validator_value if key not in value)
        key_schema = properties.get(key, {})
        expected = _expected(key_schema)
        if "description" in schema and "description" not in key_schema:
            return f"{child_label(label, key)} is missing. {label or 'The mapping'} takes: {schema['description']}"
        return f"{child_label(label, key)} is missing. " + (f"It takes: {expected}" if expected else "Add it.")

    label = label or "The value"
    limit = schema.get("maxProperties" if isinstance(value, Mapping) else "maxItems", math.inf)
    if isinstance(value, (Mapping, list, tuple)) and len(value) > limit:
        return f"{label} has {len(value):,} entries, and the limit is {limit:,}. Give fewer."
    nearest = ""
    if error.validator == "enum" and isinstance(value, str):
        nearest = suggestion(choice_spelling(value), map(str, schema["enum"]))
    found = "missing" if value is None else short_repr(value)
    if value is not None and any(map(is_env_key, re.findall(r"\w+", label))):
        found = "not valid (its value is not shown, since it may be a secret)"
    elif isinstance(value, (Mapping, list)) and _COMMAND_WORD.search(label):
        # The word before it, which is not known here, may be --password.
        found = _TYPE_NAMES["array" if isinstance(value, list) else "object"]
    return f"{label} is {found}. {nearest}It takes: {_expected(schema) or 'Another value.'}"


def choice_spelling(text: str) -> str:
    return in_ascii(text).strip().lower().replace("-", "_")


def type_names(schema: dict[str, Any]) -> list[str]:
    names = schema.get("type", [])
    return [names] if isinstance(names, str) else list(names)


def property_schema(schema: dict[str, Any], key: Any) -> Any:
    """The schema that a mapping's schema gives this key by name or by pattern, or None."""
    if key in schema.get("properties", ()):
        return schema["properties"][key]
    for pattern, item_schema in schema.get("patternProperties", {}).items():
        if re.search(pattern, str(key)):
            return item_schema
    return None


def most_useful_error(errors: list[Any]) -> Any:
    """A misspelt key is also a missing key, and the misspelling is what the user must fix."""
    for error in errors:
        if error.validator == "additionalProperties":
            return error
    return errors[0]


def child_label(label: str, step: str | int) -> str:
    if isinstance(step, int):
        return f"{label}[{short_repr(step)}]"
    key = str(step)[:80]
    if not label:
        return key
    # A phrase such as "The config" reads badly before a dot.
    is_phrase = " " in label and not label.endswith("]")
    return f"{label}'s {key}" if is_phrase else f"{label}.{key}"


def _error_in_branch(error: Any) -> Any:
    """Of an `anyOf` that failed, the error inside the list or mapping that the user gave, if that one says more."""
    useful = []
    for inner in error.context:
        if inner.validator in ("additionalProperties", "required") or (inner.path and "description" in inner.schema):
            useful.append(inner)
    return _error_in_branch(most_useful_error(useful)) if useful else error


def _expected(schema: dict[str, Any]) -> str:
    """What a schema node takes, as a sentence: its description, or else its choices, or its types and range."""
    if "description" in schema:
        return str(schema["description"])
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"])) + "."
    text = " or ".join(_TYPE_NAMES[name] for name in type_names(schema))
    if "minimum" in schema:
        text += f" {'above' if schema.get('exclusiveMinimum') else 'from'} {schema['minimum']:,}"
    if "maximum" in schema:
        text += f" up to {schema['maximum']:,}"
    if schema.get("minItems") or schema.get("minProperties") or schema.get("minLength"):
        text += " that is not empty"
    return f"{text.strip().capitalize()}." if text else ""
