"""The sources that a server needs for one order. The module _call imports them from memory."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ...module_utils.packing import pack

_MODULE_UTILS = Path(__file__).resolve().parents[2] / "module_utils"
_IMPORT = re.compile(r"(?m)^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)")


def packed_sources(order: str) -> str:
    """The order's file and all that it imports, by their names below module_utils."""
    sources: dict[str, str] = {}
    wanted = ["orders.call", *(f"orders.{one.partition('.')[0]}" for one in order.split("+"))]
    while wanted:
        name = wanted.pop()
        path = _MODULE_UTILS / f"{name.replace('.', '/')}.py"
        if name in sources or not path.is_file():
            continue
        sources[name] = path.read_text(encoding="utf-8")
        for dots, module, imported in _IMPORT.findall(sources[name]):
            parts = [*name.split(".")[: -len(dots)], *filter(None, [module])]
            # An imported name may be a file too.
            wanted += [".".join(parts), *(".".join([*parts, word]) for word in re.findall(r"\w+", imported))]
    return pack(json.dumps(sources).encode())
