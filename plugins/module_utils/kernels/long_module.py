"""What the modules that run a build or an installer share."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import Any, Callable, Iterator

from ..errors import AscendError
from ..host import Host
from .folders import refusal_of
from .logged_command import checked_timeout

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
