"""Loads the JSON Schemas that ship in schemas/."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

from ..module_utils.errors import AscendError

_FOLDER = Path(__file__).resolve().parents[2] / "schemas"


@cache
def load(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((_FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    return schema


@cache
def validator(name: str, definition: str) -> Any:
    """A validator for one of a schema's definitions."""
    try:
        # Imported late: it is slow to load, and only planning and validation need it.
        import jsonschema
    except ImportError:
        raise AscendError("The controller lacks jsonschema. Run, in Ansible's Python: pip install jsonschema") from None
    schema = load(name)
    return jsonschema.Draft4Validator({**schema["definitions"][definition], "definitions": schema["definitions"]})
