"""What the modules that gather facts share."""

from __future__ import annotations

from typing import Any

from .discovery.gather import gather
from .errors import FAILED
from .facts import SUBSETS, Facts
from .host import Host


def facts_arguments() -> dict[str, dict[str, Any]]:
    return {
        "subsets": {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]},
        "root": {"type": "path", "default": "/"},
        "host_ip": {"type": "str"},
        "timeout": {"type": "float", "default": 30},
    }


def gather_facts(options: dict[str, Any]) -> tuple[Host, Facts]:
    host = Host(options["root"], options["timeout"])
    return host, gather(host, options["subsets"], options["host_ip"])


def failures(facts: Facts) -> list[str]:
    """One line for each thing that went wrong, however many facts it left unknown."""
    lost: dict[str, list[str]] = {}
    for entry in facts.unknown:
        if entry.cause == FAILED:
            lost.setdefault(f"{entry.reason}. {entry.fix}".rstrip(), []).append(entry.fact)
    return [f"Could not read {', '.join(names)}: {text}" for text, names in lost.items()]
