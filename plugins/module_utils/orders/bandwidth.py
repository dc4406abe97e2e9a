"""Orders that run the vendor's tests: for `accept`, and for `hccl_test`."""

from __future__ import annotations

from typing import Any

from ..acceptance.steps import run_step
from ..all_reduce import run_job_test
from ..errors import AscendError
from .call import Call, Values


def acceptance_step(call: Call, step: str, arguments: dict[str, Any], ordered: float) -> Values:
    """A `delay` among the arguments counts from the controller's time `ordered`."""
    if call.check_mode and step != "prepare":
        raise AscendError("Check mode starts no test.")
    if "delay" in arguments:
        arguments["delay"] = max(0.0, arguments["delay"] - (call.sent - ordered))
    return run_step(call.host, step, arguments)


def all_reduce(call: Call, **test: Any) -> Values:
    return run_job_test(call.host, check_mode=call.check_mode, diff_mode=call.diff_mode, **test)
