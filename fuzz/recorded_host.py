"""A simulated server held in memory, of which one file or one tool's answer can be replaced."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from plugins.module_utils.host import Host, Reply
from simulator.cluster import build_embedded, server_root
from simulator.description import read_cluster

T = TypeVar("T")


class RecordedHost(Host):
    """`texts` holds what `visit` read, by path or by command line. Anything else is missing."""

    def __init__(self, server: dict[str, Any], visit: Callable[[Host], object]) -> None:
        self.texts: dict[str, str] = {}
        self._answers: dict[object, Any] = {}
        with tempfile.TemporaryDirectory() as directory:
            build_embedded(read_cluster({"servers": [server]}), Path(directory))
            super().__init__(str(server_root(Path(directory), "node1")), environ={"PATH": os.defpath})
            self._recording = True
            visit(self)
            self._recording = False

    def with_text(self, key: str, text: str) -> RecordedHost:
        changed = copy.copy(self)
        changed.texts = {**self.texts, key: text}
        return changed

    def read(self, path: str) -> str | None:
        text = super().read(path) if self._recording else None
        return self.texts.get(path) if text is None else self.texts.setdefault(path, text)

    def names(self, directory: str) -> list[str]:
        if self._recording:
            self._answers["names", directory] = super().names(directory)
        return list(self._answers.get(("names", directory), ()))

    def find_tool(self, name: str, first: Sequence[str] = ()) -> str | None:
        if self._recording:
            self._answers["tool", name] = super().find_tool(name, first)
        return self._answers.get(("tool", name))

    def run(self, argv: Sequence[str]) -> Reply:
        command = " ".join([os.path.basename(argv[0]), *argv[1:]])
        if self._recording:
            reply = super().run(argv)
            self._answers[command], self.texts[command] = reply.status, reply.text
        return Reply(command, self._answers.get(command, 1), self.texts.get(command, ""))

    def ask(self, argv: Sequence[str], interpret: Callable[[Reply], T]) -> T:
        """Without the pauses: the answer would be the same."""
        return interpret(self.run(argv))
