"""What a table is checked for, besides its own contents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import GENERATIONS, Facts
from ..findings import short_repr
from ..options import is_unset, plain
from ..stored_facts import read_named_facts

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
    servers = {} if is_unset(facts) else read_named_facts(facts)
    generations = {server.generation for server in servers.values() if server.generation}
    return Context(
        generation=_choice("generation", generation, GENERATIONS)
        or (generations.pop() if len(generations) == 1 else None),
        framework=_choice("framework", framework, FRAMEWORKS),
        file_name=None if is_unset(file_name) else str(plain(file_name)),
        intra_roce=intra_roce,
        operator_retry=operator_retry,
        facts=servers,
    )


def _choice(option: str, value: Any, choices: tuple[str, ...]) -> str | None:
    if is_unset(value):
        return None
    name = str(plain(value)).strip().lower()
    if name not in choices:
        raise AscendError(f"The {option} {short_repr(plain(value))} is unknown. Use one of: {', '.join(choices)}.")
    return name
