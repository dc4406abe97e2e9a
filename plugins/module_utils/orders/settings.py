"""The order that sets a server's NPU network and its host tuning."""

from __future__ import annotations

from typing import Any, Mapping

from ..errors import AscendError
from ..facts import as_plain
from ..network.configure import Configured, PartlyDoneError, as_diff, configure
from ..tuning import apply_tuning, plan_tuning
from .call import Call, Values


def apply(call: Call, network: Mapping[str, Any] | None = None, tuning: str | None = None) -> Values:
    """Gives `changed`, `failure` and `changes` for each part. One that fails does not keep it from the other."""
    parts = {}
    if network:
        parts["network"] = _set_network(call, **network)
    if tuning:
        parts["tuning"] = _tune(call, tuning)
    values: Values = {"parts": parts, "changed": False, "diff": [], "warnings": []}
    for part in parts.values():
        values["changed"] |= part["changed"]
        values["diff"] += part.pop("diff", [])
        values["warnings"] += part.pop("warnings", [])
    return values


def _set_network(call: Call, devices: list[dict[str, Any]], force: bool) -> Values:
    try:
        done = configure(call.host, devices, force, call.check_mode) or Configured()
    except AscendError as error:
        return {"changed": isinstance(error, PartlyDoneError), "failure": str(error), "changes": []}
    changes = as_plain(tuple(done.changes))
    return {"changed": bool(changes), "changes": changes, "diff": as_diff(done.changes), "warnings": done.warnings}


def _tune(call: Call, state: str) -> Values:
    try:
        steps = plan_tuning(call.host, state == "present")
        if not call.check_mode:
            apply_tuning(call.host, steps)
    except AscendError as error:
        return {"changed": False, "failure": str(error), "changes": []}
    before = {step.path: step.before for step in steps}
    after = {step.path: step.after for step in steps}
    diff = [{"before": before, "after": after}] if steps else []
    return {"changed": bool(steps), "changes": diff, "diff": diff}
