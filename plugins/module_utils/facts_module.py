"""The options of the modules that call the tools, and the warnings of a discovery."""

from __future__ import annotations

from typing import Any

from .errors import FAILED
from .facts import SUBSETS, Facts


def tool_arguments() -> dict[str, dict[str, Any]]:
    return {"root": {"type": "path", "default": "/"}, "timeout": {"type": "float", "default": 30}}


def facts_arguments() -> dict[str, dict[str, Any]]:
    return {
        "subsets": {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]},
        **tool_arguments(),
        "host_ip": {"type": "str"},
    }


def failures(facts: Facts) -> list[str]:
    """One line for each thing that went wrong, however many facts it left unknown."""
    lost: dict[str, list[str]] = {}
    for entry in facts.unknown:
        if entry.cause == FAILED:
            lost.setdefault(f"{entry.reason}. {entry.fix}".rstrip(), []).append(entry.fact)
    return [f"Could not read {', '.join(names)}: {text}" for text, names in lost.items()]
