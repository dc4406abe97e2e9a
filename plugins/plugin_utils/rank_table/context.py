"""What a table is checked for, besides its own contents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import GENERATIONS, Facts
from ..findings import shown
from ..plain import plain
from ..stored_facts import read_facts

FRAMEWORKS = ("torch", "mindspore", "mindie", "vllm")


@dataclass(frozen=True)
class Context:
    generation: str | None = None
    framework: str | None = None
    file_name: str | None = None
    intra_roce: bool = False
    operator_retry: bool = False
    facts: Mapping[str, Facts] = field(default_factory=dict)


def make_context(
    generation: Any = None,
    framework: Any = None,
    file_name: Any = None,
    intra_roce: bool = False,
    operator_retry: bool = False,
    facts: Any = None,
) -> Context:
    """From options as users spell them. Without a generation, the facts' is taken if they agree on one."""
    servers = _servers(plain(facts))
    generations = {server.generation for server in servers.values() if server.generation}
    return Context(
        generation=_choice("generation", generation, GENERATIONS)
        or (generations.pop() if len(generations) == 1 else None),
        framework=_choice("framework", framework, FRAMEWORKS),
        file_name=None if file_name is None else str(plain(file_name)),
        intra_roce=intra_roce,
        operator_retry=operator_retry,
        facts=servers,
    )


def _choice(option: str, value: Any, choices: tuple[str, ...]) -> str | None:
    if value is None or value == "":
        return None
    name = str(plain(value)).strip().lower()
    if name not in choices:
        raise AscendError(f"The {option} {shown(plain(value))} is unknown. Use one of: {', '.join(choices)}.")
    return name


def _servers(facts: Any) -> dict[str, Facts]:
    """One server's facts, a list of them, or a mapping from server names to them."""
    if facts is None:
        return {}
    if isinstance(facts, dict) and "format" not in facts:
        return {str(name): read_facts(stored) for name, stored in facts.items()}
    servers = [read_facts(stored) for stored in (facts if isinstance(facts, list) else [facts])]
    return {server.host_ip or f"server {number}": server for number, server in enumerate(servers, 1)}
