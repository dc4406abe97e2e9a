"""What a workflow asks of a server, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# The order whose argument `command` runs in the server's shell, with no Python. It gives `stdout`.
SHELL = "shell"


@dataclass(frozen=True)
class Order:
    """`name` is FILE.FUNCTION in module_utils/orders.

    `contents` are checksums of the round's contents that go with it. `files` are copied to the server first: each has
    its name there, and its path here. With `fetch_to`, the file that the answer names as `path` is copied to that path.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    contents: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    fetch_to: str = ""


@dataclass(frozen=True)
class Answer:
    """What a server answered at the controller's `time`, or the `failure` in its place.

    `is_absent` means that it was not even asked, since it has left the play or skips the role.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    failure: str = ""
    time: float = 0
    is_unreachable: bool = False
    is_absent: bool = False

    @property
    def cause(self) -> str:
        """The failure on one line, as part of a sentence."""
        return " ".join(self.failure.split())[:400].rstrip(".")

    def problem(self, doing: str) -> str:
        """The failure as a sentence. `doing` names the work, such as "Discovery"."""
        if self.is_unreachable:
            return f"The server is unreachable ({self.cause})."
        return self.failure if self.is_absent else f"{doing} failed: {self.cause}."


LEFT_PLAY = Answer(failure="The server failed, or was unreachable, in an earlier task.", is_absent=True)
SKIPS_ROLE = Answer(failure="The role did not run on the server. Run it on all of the play's hosts.", is_absent=True)
