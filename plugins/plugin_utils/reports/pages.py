"""A report as the content of its files: JSON, and a page with no script and nothing to fetch.

Each page imports its own subject when it is asked for, so that no playbook loads the rules of another.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ...module_utils.lists import format_ids
from ..findings import join_names

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).resolve().parents[3] / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.filters.update(ids=format_ids, names=join_names)


def as_json(report: Mapping[str, Any]) -> bytes:
    """json.dumps would first hold every piece, in seven times the memory."""
    content = bytearray()
    for piece in json.JSONEncoder(indent=1, ensure_ascii=False).iterencode(report):
        # A file's name may hold bytes that are not UTF-8. Python's escape for them is also JSON's.
        content += piece.encode("utf-8", "backslashreplace")
    content += b"\n"
    return bytes(content)


def check_page(report: Mapping[str, Any]) -> bytes:
    from ..check.report import page_values

    return _render("report.html.j2", page_values(report))


def diagnosis_page(report: Mapping[str, Any]) -> bytes:
    from ..diagnosis.report import page_values

    return _render("diagnosis.html.j2", page_values(report))


def acceptance_page(report: Mapping[str, Any]) -> bytes:
    from ..acceptance.report import page_values

    return _render("acceptance.html.j2", page_values(report))


def _render(template: str, values: Mapping[str, Any]) -> bytes:
    return _ENVIRONMENT.get_template(template).render(values).encode("utf-8", "replace")
