"""Starts and stops a job on one server."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import subprocess
import sys
import time
from typing import Any, Callable, Mapping

from .. import accounts
from ..errors import AscendError
from ..host import on_disk
from ..lists import format_ids
from ..single_text import single_text
from .logs import Logs, container_runs
from .runner import LAUNCH_VARIABLE, supervise
from .state import Run, container_name, docker

_RUNNER_WAIT_S = 70
_LONGEST_DELIVERY_S = 10


def runner_source() -> str:
    return single_text(supervise.__module__)


def complete_launch(launch: Mapping[str, Any], login_uid: Callable[[], int]) -> dict[str, Any]:
    """Adds the owner's account to a launch that plan/starting.py made."""
    uid = login_uid() if launch["owner"] is None else accounts.user_id(launch["owner"])
    if os.geteuid() not in (0, uid):
        raise AscendError(f"The job runs as its owner, uid {uid}. Run with become.")
    gid = accounts.group_id(launch["group"], uid)
    account: dict[str, Any] = {"uid": uid, "gid": uid if gid is None else gid, "user": str(uid), "home": "/"}
    groups = {account["gid"]}
    with contextlib.suppress(KeyError):
        entry = pwd.getpwuid(uid)
        account.update(user=entry.pw_name, home=entry.pw_dir)
        groups.update(os.getgrouplist(entry.pw_name, entry.pw_gid))
    return {**launch, **account, "groups": sorted(groups)}


def start_job(logs: Logs, launch: Mapping[str, Any], check_mode: bool) -> bool:
    """Returns once the job's script runs, detached from this session. False if this run was started before."""
    with logs.last_run(launch["job"]) as last:
        if last and last[0].read()["number"] >= launch["number"] and last[0].read()["server"] == launch["server"]:
            return False
    if check_mode:
        return True
    launch = {**launch, "logs": logs.make_directory(launch["job"]), "directory": on_disk(launch["directory"])}
    # The source comes through a pipe: Ansible removes the module's directory, and no user must be able to edit it.
    output = subprocess.run(
        [sys.executable, "-I", "-S", "-", "npuops-runner", launch["job"]],
        input=runner_source().encode(),
        env={**os.environ, LAUNCH_VARIABLE: json.dumps(launch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        check=False,
    ).stdout.decode("utf-8", "replace")
    try:
        answer = json.loads(output)
    except ValueError:
        answer = {"error": output.strip()[-300:] or "its runner was killed"}
    if "error" in answer:
        raise AscendError(f"The job cannot start, with its logs in {launch['logs']}: {answer['error']}.")
    return bool(answer["changed"])


def ordered_at(order: Mapping[str, Any], now: float) -> float:
    """When a stop was ordered, by this server's clock. The controller's clock said `sent`, `ordered_ago` s later."""
    delivery = now - order["sent"]
    # Any other value means that the clocks differ. The stop after a failure must never hide that failure.
    if not 0 <= delivery <= _LONGEST_DELIVERY_S or order["up_to"] is not None:
        delivery = 0
    return float(now - delivery - order["ordered_ago"])


def stop_job(logs: Logs, order: Mapping[str, Any], grace: float, check_mode: bool) -> bool:
    """Ends all that the job started. False if nothing ran.

    The order spares runs after its number `up_to`. A run that failed after `ordered_at` counts as stopped:
    it lost the servers that were stopped first.
    """
    job = order["job"]
    with logs.last_run(job) as last:
        if not last:
            return False
        run = last[0]
        is_active = run.has_runner() or bool(run.processes())
        state = run.read()
        if order["up_to"] is not None and state["number"] > order["up_to"]:
            return False
        has_ended = state["ended"] is not None
        has_container = state["in_container"] and not has_ended and (is_active or container_runs(job, state["number"]))
        follows_stop = has_ended and state["exit_status"] and state["ended"] > order["ordered_at"]
        if check_mode or not (is_active or has_container or follows_stop):
            return is_active or has_container
        if follows_stop or not has_ended:
            run.update(stopped=True, grace=grace)
        _end(run, container_name(job, state["number"]) if has_container else None, grace)
        if has_container and container_runs(job, state["number"]):
            raise AscendError(f"Docker does not end {container_name(job, state['number'])}. See: docker ps")
        return True


def _end(run: Run, container: str | None, grace: float) -> None:
    if container:
        docker("stop", "-t", str(round(grace)), container, timeout=grace + 60)
    remaining = run.end_processes(grace)
    if remaining:
        fix = "Run with become. If they stay, they hang in the driver: reset their NPUs, or reboot."
        raise AscendError(f"The processes {format_ids(remaining)} do not end, even with KILL. {fix}")
    if container:
        docker("rm", "--force", container)
    # The runner ends those of its children that have lost the mark.
    deadline = time.monotonic() + grace + _RUNNER_WAIT_S
    while run.has_runner():
        if time.monotonic() > deadline:
            raise AscendError("The job's runner does not end. Look for npuops-runner with: ps -ef")
        time.sleep(0.05)
    if run.read()["ended"] is None:
        run.update(ended=time.time())
