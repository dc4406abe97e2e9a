"""Joins a module and what it imports of ours into one text, for a Python that does not have our package."""

from __future__ import annotations

import importlib.util
import re
from typing import Any

_FUTURE = "from __future__ import annotations\n"
_OUR_IMPORT = re.compile(r"^from (\.+\w[\w.]*) import (?:\([^)]*\)|.*)\n", re.MULTILINE)


def single_text(module_name: str) -> str:
    """The modules share one namespace. So their names must differ, and each import must be `from .x import y`."""
    seen = set()

    def source(name: str, package: str | None) -> str:
        spec: Any = importlib.util.find_spec(name, package)
        if spec.name in seen:
            return ""
        seen.add(spec.name)
        found = spec.loader.get_source(spec.name)
        # Ansible's loader gives bytes.
        text = (found.decode() if isinstance(found, bytes) else found).replace(_FUTURE, "")
        return _OUR_IMPORT.sub(lambda found: source(found[1], spec.parent), text)

    return _FUTURE + source(module_name, None)
