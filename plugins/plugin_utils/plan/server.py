"""What the planner knows about one server of the play."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.facts import Facts
from ...module_utils.network.ports import Port


@dataclass(frozen=True)
class HeldFile:
    """A job's file that a server holds now. `ranks` are the server's own, in a table.

    `owners` and `groups` hold every way to name the file's; None stands for the default.
    """

    checksum: str | None
    ranks: str | None = None
    mode: int | None = None
    owners: Sequence[str | None] = ()
    groups: Sequence[str | None] = ()


@dataclass(frozen=True)
class Server:
    """Without `facts`, `problem` says why, with the fix. A server outside --limit is not `in_run`, and has only facts.

    `held` is keyed by job and file name. `saved_addresses` is None where hccn.conf cannot be read.
    """

    name: str
    facts: Facts | None
    problem: str = ""
    in_run: bool = True
    variables: Mapping[str, Any] = field(default_factory=dict)
    held: Mapping[str, Mapping[str, HeldFile]] = field(default_factory=dict)
    folder_paths: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[int, Port] = field(default_factory=dict)
    saved_addresses: Mapping[str, Sequence[str]] | None = None
    container: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing_accounts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    model_configs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    inspection: Mapping[str, Any] = field(default_factory=dict)

    def folder_path(self, job: str) -> str:
        """For a shell on the server."""
        return self.folder_paths.get(job) or posixpath.join(self.folder_paths[""], job)
