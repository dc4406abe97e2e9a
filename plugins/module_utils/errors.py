"""The errors that end in a message to the operator."""

from __future__ import annotations

FAILED = "failed"
NOT_SET = "not_set"
UNSUPPORTED = "unsupported"

OTHER_RUN = "If another run is under way, let it end. Then run again."
SEE_OUTPUT = "Run that command on the server and see to what it reports."


class AscendError(Exception):
    """A refusal. Its text names the cause and the fix."""


class UnreadableError(Exception):
    """A value could not be had from a server: it is NOT_SET there, UNSUPPORTED there, or reading it FAILED."""

    hung = False

    def __init__(self, reason: str, fix: str = "", cause: str = FAILED) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fix = fix
        self.cause = cause


class TransientError(UnreadableError):
    """A failure that another attempt may cure."""


class HungError(UnreadableError):
    """The tool did not answer, so asking the same NPU more would only wait again."""

    hung = True
