"""Lets the hosts of one task share a piece of work. Each runs in a process of its own."""

from __future__ import annotations

import fcntl
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.playbook.handler import Handler

from ...module_utils.packing import checksum
from ..findings import Finding, RefusedError


def once_for_task(task: Any, task_vars: Mapping[str, Any], inputs: Any, work: Callable[[], Any]) -> Any:
    """The first host with these inputs does the work, whose result must be JSON, and the others read it."""
    # These run again as the same task, perhaps on newer facts.
    if isinstance(task, Handler) or task.until or task.retries != task.fattributes["retries"].default:
        return work()
    key = repr((task._uuid, task_vars["ansible_play_batch"], inputs))
    path = Path(constants.DEFAULT_LOCAL_TMP, f"npuops-once-{checksum(key.encode('utf-8', 'backslashreplace'))}")
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(_outcome(work)))
            path.with_suffix(".part").rename(path)
    outcome = json.loads(path.read_text())
    if "value" not in outcome:
        raise RefusedError(outcome["headline"], [Finding(**one) for one in outcome["findings"]])
    return outcome["value"]


def _outcome(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": work()}
    except RefusedError as refusal:
        return {"headline": str(refusal).splitlines()[0], "findings": list(map(vars, refusal.findings))}
