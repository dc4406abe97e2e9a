"""A host that keeps every answer that it gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from ..errors import UnreadableError
from ..host import Host, Reply

_VARIABLES = ("HOST_IP", "POD_IP", "KUBERNETES_SERVICE_HOST")
_SOCKET_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")


class RecordingHost(Host):
    """Texts are kept as lists of lines, for the operator who reviews them.

    What a capture must not hold is cut before the parsers see it, so that no message of theirs quotes it.
    """

    def __init__(self, root: str, timeout: float) -> None:
        super().__init__(root, timeout)
        self.answers: dict[str, dict[str, Any]] = {
            "environment": {name: self.environ[name] for name in _VARIABLES if name in self.environ},
            "tools": {},
            "commands": {},
            "files": {},
            "folders": {},
        }

    def read(self, path: str) -> str | None:
        text = super().read(path)
        if text and path in _SOCKET_TABLES:
            text = _without_connections(text)
        self.answers["files"][path] = None if text is None else text.split("\n")
        return text

    def names(self, folder: str) -> list[str]:
        names = super().names(folder)
        self.answers["folders"][folder] = list(names)
        return names

    def find_tool(self, name: str, first: Sequence[str] = ()) -> str | None:
        path = self.answers["tools"][name] = super().find_tool(name, first)
        return path

    def run(self, argv: Sequence[str]) -> Reply:
        attempts = self.answers["commands"].setdefault(" ".join(argv), [])
        try:
            reply = super().run(argv)
        except UnreadableError as error:
            attempts.append({"failure": error.reason, "fix": error.fix, "hung": error.hung})
            raise
        if "-tls" in argv:
            reply = replace(reply, text=_without_certificates(reply.text))
        attempts.append({"status": reply.status, "output": reply.text.split("\n")})
        return reply


def _without_certificates(text: str) -> str:
    """The switch, or else the first line, which is the tool's error."""
    lines = text.splitlines(keepends=True)
    return "".join([line for line in lines if "tls switch" in line] or lines[:1])


def _without_connections(table: str) -> str:
    """The header and the listening sockets. The other rows name the server's clients."""
    header, *rows = table.splitlines(keepends=True)
    return "".join([header, *(row for row in rows if row.split()[3:4] == ["0A"])])
