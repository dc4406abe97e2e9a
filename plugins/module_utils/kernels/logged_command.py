"""Runs a build or an installer in CANN's environment. Unlike a query, it may take hours and print gigabytes."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
from dataclasses import dataclass, field
from typing import Mapping, Sequence

from ..errors import AscendError
from ..host import Host
from .session_keeper import kept_session

_LONGEST_S = 7 * 24 * 3600
_TAIL_LINES, _TAIL_BYTES = 30, 8192
# Its input is the keeper's pipe. Our own settings come after set_env.sh, so that it cannot undo them.
_LAUNCHER = 'echo $$ >&0; exec </dev/null; [ -z "$1" ] || . "$1"; PATH=$2$PATH; shift 2; exec env "$@"'
# With a display and no terminal, a .run package opens a window.
_NOT_INHERITED = ("DISPLAY", "ASCEND_CUSTOM_OPP_PATH", "MAKEFLAGS", "MFLAGS", "GNUMAKEFLAGS", "MAKELEVEL")


@dataclass(frozen=True)
class LoggedCommand:
    """Paths include the root prefix, except `setup`, which is CANN's set_env.sh. A variable of None is unset."""

    argv: Sequence[str]
    folder: str
    log: str
    timeout: float
    setup: str | None
    path_first: Sequence[str] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)

    def run(self, host: Host) -> str | None:
        """Returns what went wrong, as the end of a sentence."""
        unset = [*_NOT_INHERITED, *(name for name, value in self.variables.items() if value is None)]
        settings = [f"--unset={name}" for name in unset]
        settings += [f"{name}={value}" for name, value in self.variables.items() if value is not None]
        first = "".join(folder + os.pathsep for folder in self.path_first)
        setup = host.outside(self.setup) if self.setup else ""
        with open(self.log, "ab", buffering=0) as log, kept_session() as keeper:
            log.write(os.fsencode(f"$ {' '.join(map(shlex.quote, self.argv))}\n"))
            process = subprocess.Popen(
                ["bash", "-c", _LAUNCHER, "bash", setup, first, *settings, *self.argv],
                cwd=self.folder,
                stdin=keeper,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=host.environ,
                start_new_session=True,
            )
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self.timeout)
        status = process.returncode
        if status is None:
            process.poll()
            return f"was killed after {self.timeout:g} s; raise ascend_operator_timeout if it needs longer"
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited {status}" if status else None


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_S:
        raise AscendError(f"ascend_operator_timeout is {seconds:g}. Give more than 0 and at most {_LONGEST_S} s.")
    return seconds


def log_end(path: str) -> list[str]:
    with open(path, "rb") as log:
        log.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        return log.read(_TAIL_BYTES).decode("utf-8", "replace").rstrip().splitlines()[-_TAIL_LINES:]


def failure(headline: str, log: str, shown_log: str) -> AscendError:
    return AscendError("\n".join([f"{headline}. The log is {shown_log}, and ends:", *log_end(log)]))
