"""What the planner knows about one server of the play."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.facts import Facts


@dataclass(frozen=True)
class HeldTable:
    """A table that a server holds now: its checksum, and the server's own ranks in it."""

    checksum: str | None
    ranks: str | None


@dataclass(frozen=True)
class Server:
    """Without `facts`, `problem` says why, with the fix. A server outside --limit is not `in_run`."""

    name: str
    facts: Facts | None
    problem: str = ""
    in_run: bool = True
    variables: Mapping[str, Any] = field(default_factory=dict)
    held: Mapping[str, HeldTable] = field(default_factory=dict)
