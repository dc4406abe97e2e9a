"""Orders that start, stop and watch jobs. Each gives every job's last run. One job's failure spares the others."""

from __future__ import annotations

import time
from typing import Any, Mapping, Sequence

from ..errors import AscendError
from ..runs.logs import Logs
from .call import Call, Values

_PAUSE_S = 0.5


def read(call: Call, log_dir: str) -> Values:
    return {"runs": _logs(call, log_dir).describe(ask_health=True)}


def watch(call: Call, log_dir: str, known: Mapping[str, Any], seconds: float, until: float) -> Values:
    """Returns when a job differs from what is `known` of it, after `seconds`, or at the controller's time `until`."""
    logs = _logs(call, log_dir)
    deadline = time.monotonic() + min(seconds, until - call.sent)
    while True:
        runs = logs.describe(ask_health=True)
        has_news = any(_progress(runs.get(job)) != progress for job, progress in known.items())
        left = deadline - time.monotonic()
        if has_news or left <= 0:
            return {"runs": runs, "has_news": has_news}
        time.sleep(min(left, _PAUSE_S))


def start(call: Call, log_dir: str, launches: Sequence[Mapping[str, Any]], grace: float) -> Values:
    # Imported late: a server compiles what it imports on every call, and status needs none of this.
    from ..runs.control import complete_launch, start_job

    logs = _logs(call, log_dir)
    started, failures = [], {}
    for planned in launches:
        try:
            if start_job(logs, {**complete_launch(planned, call.login_uid), "grace": grace}, call.check_mode):
                started.append(planned["job"])
        except AscendError as error:
            failures[planned["job"]] = str(error)
    return _answer(logs, started, failures, "not running", "running")


def stop(call: Call, log_dir: str, jobs: Mapping[str, int | None], grace: float, ordered: float) -> Values:
    """`jobs` holds each one's last run to stop, or None for any. `ordered` is the controller's time."""
    from ..runs.control import ordered_at, stop_job

    logs, now = _logs(call, log_dir), time.time()
    stopped, failures = [], {}
    for job, up_to in jobs.items():
        order = {"job": job, "up_to": up_to, "sent": call.sent, "ordered_ago": call.sent - ordered}
        try:
            if stop_job(logs, {**order, "ordered_at": ordered_at(order, now)}, grace, call.check_mode):
                stopped.append(job)
        except AscendError as error:
            failures[job] = str(error)
    return _answer(logs, stopped, failures, "running", "stopped")


def _logs(call: Call, log_dir: str) -> Logs:
    return Logs(call.host, log_dir, call.login_uid_if_known())


def _progress(run: Mapping[str, Any] | None) -> list[Any] | None:
    return [run["number"], run["state"], run.get("is_ready")] if run else None


def _answer(logs: Logs, changed: list[str], failures: dict[str, str], before: str, after: str) -> Values:
    diff = [{"before": dict.fromkeys(changed, before), "after": dict.fromkeys(changed, after)}] if changed else []
    runs = logs.describe(ask_health=True)
    return {"changed": bool(changed), "diff": diff, "changed_jobs": changed, "failures": failures, "runs": runs}
