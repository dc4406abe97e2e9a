"""Finds the line on which a JSON pointer's value stands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..findings import Finding

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],\n]|[^\s"{}\[\],:]+')


def with_lines(findings: Sequence[Finding], text: str) -> list[Finding]:
    """A finding about a missing key gets the line of the object that lacks it."""
    pointers = {finding.path for finding in findings if finding.path and finding.line is None}
    if not pointers:
        return list(findings)
    lines = _lines(text, pointers | {_parent(pointer) for pointer in pointers})
    return [
        replace(finding, line=lines.get(finding.path) or lines.get(_parent(finding.path)))
        if finding.path and finding.line is None
        else finding
        for finding in findings
    ]


def _parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]


def _lines(text: str, wanted: set[str]) -> dict[str, int]:
    lines: dict[str, int] = {}
    # For each open container: its pointer, and the index or key in hand (None while a key is due).
    stack: list[tuple[str, int | str | None]] = []
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("}", "]"):
            stack.pop()
            if not stack:
                break
        elif token == ",":
            step = stack[-1][1]
            stack[-1] = (stack[-1][0], step + 1 if isinstance(step, int) else None)
        elif stack and stack[-1][1] is None:
            stack[-1] = (stack[-1][0], token[1:-1])
        else:
            pointer = f"{stack[-1][0]}/{stack[-1][1]}" if stack else ""
            if pointer in wanted:
                lines[pointer] = line
            if token in ("{", "["):
                stack.append((pointer, 0 if token == "[" else None))
    return lines
