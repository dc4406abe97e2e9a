"""Runs a build or an installer in CANN's environment. Unlike a query, it may take hours and print gigabytes."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
from dataclasses import dataclass, field
from typing import IO, Any, Callable, Iterator, Mapping, Sequence

from ..errors import AscendError
from ..host import Host
from .directories import refusal_of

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
    directory: str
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
        first = "".join(directory + os.pathsep for directory in self.path_first)
        setup = host.outside(self.setup) if self.setup else ""
        with open(self.log, "ab", buffering=0) as log, kept_session() as keeper:
            log.write(os.fsencode(f"$ {' '.join(map(shlex.quote, self.argv))}\n"))
            process = subprocess.Popen(
                ["bash", "-c", _LAUNCHER, "bash", setup, first, *settings, *self.argv],
                cwd=self.directory,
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


# By session, since Ninja gives each compiler a process group of its own. Again and again, since a process may start
# another before it dies; but not for ever, since one that is stuck inside the driver outlives SIGKILL.
_KEEPER = """\
read -r session || exit
read -r _
for ((round = 0; round < 50; round++)); do
    found=()
    for file in /proc/[0-9]*/stat; do
        line=''
        read -r -d '' line <"$file"
        set -- ${line##*) }
        [[ $4 == "$session" && $1 != Z ]] && found+=("${line%% *}")
    done
    ((${#found[@]})) || exit
    kill -KILL "${found[@]}"
    sleep 0.1
done
"""


@contextlib.contextmanager
def kept_session() -> Iterator[IO[bytes] | None]:
    """Yields a pipe, to which the leader of a new session must write its id. The session ends when the pipe closes."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["bash", "-c", _KEEPER], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as keeper:
        yield keeper.stdin


_PULSE_S = 2
_STOPS = (signal.SIGHUP, signal.SIGTERM)


def run_module(module: Any, work: Callable[[Host, float], dict[str, Any]]) -> None:
    """Calls `work` with the server and the time-out, and ends the module with its result."""
    # Hardened servers have a umask under which no job could read the operators.
    os.umask(0o022)
    try:
        with _while_connected():
            result = work(Host(module.params["root"]), checked_timeout(module.params["timeout"]))
    except AscendError as error:
        module.fail_json(msg=str(error))
    except OSError as error:
        module.fail_json(msg=refusal_of(error))
    module.exit_json(**result)


@contextlib.contextmanager
def _while_connected() -> Iterator[None]:
    """Raises SystemExit in the block once the controller is gone, so that the block clears up after itself."""
    for number in _STOPS:
        signal.signal(number, _stop)
    signal.signal(signal.SIGALRM, _pulse)
    signal.setitimer(signal.ITIMER_REAL, _PULSE_S, _PULSE_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _pulse(_number: int, _frame: object) -> None:
    """Under pipelining there is no terminal to hang up, and only a write shows that nobody listens any more.

    Ansible passes over empty lines before a module's result.
    """
    try:
        os.write(1, b"\n")
    except BlockingIOError:
        pass
    except OSError:
        _stop(signal.SIGHUP, None)


def _stop(number: int, _frame: object) -> None:
    # A second signal would cut the clearing up short.
    for other in (*_STOPS, signal.SIGALRM):
        signal.signal(other, signal.SIG_IGN)
    raise SystemExit(128 + number)
