"""Joins a module and what it imports of ours into one text, for a Python that does not have our package."""

from __future__ import annotations

import importlib
import inspect
import re

_FUTURE = "from __future__ import annotations\n"
_OUR_IMPORT = re.compile(r"^from (\.+\w[\w.]*) import (?:\([^)]*\)|.*)\n", re.MULTILINE)


def single_text(module_name: str) -> str:
    """The modules share one namespace. So their names must differ, and each import must be `from .x import y`."""
    seen = set()

    def source(name: str, package: str | None) -> str:
        module = importlib.import_module(name, package)
        if module in seen:
            return ""
        seen.add(module)
        text = inspect.getsource(module).replace(_FUTURE, "")
        return _OUR_IMPORT.sub(lambda found: source(found[1], module.__package__), text)

    return _FUTURE + source(module_name, None)
