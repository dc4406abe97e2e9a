"""What the modules that run a build or an installer share."""

from __future__ import annotations

import os
import signal
from typing import Any, Callable

from ..errors import AscendError
from ..host import Host
from .folders import refusal_of
from .logged_command import checked_timeout


def run_module(module: Any, work: Callable[[Host, float], dict[str, Any]]) -> None:
    """Calls `work` with the server and the time-out, and ends the module with its result."""
    # Hardened servers have a umask under which no job could read the operators.
    os.umask(0o022)
    # The command has a session of its own, so a lost connection ends it only if we live to kill it.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        result = work(Host(module.params["root"]), checked_timeout(module.params["timeout"]))
    except AscendError as error:
        module.fail_json(msg=str(error))
    except OSError as error:
        module.fail_json(msg=refusal_of(error))
    module.exit_json(**result)


def _stop(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)
