"""The runner: starts a job on one server, waits for it, and records how it ended.

It lives only as long as the job, and runs as a single text: from a pipe, or from a file under systemd.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from typing import Any, Mapping

from .state import (
    CONSOLE,
    DIRECTORY_FLAGS,
    MARK_VARIABLE,
    Run,
    base_environment,
    container_name,
    docker,
    open_run,
    run_name,
    run_numbers,
)

KEPT_RUNS = 10
LAUNCH_VARIABLE = "NPUOPS_LAUNCH"
# Linux ignores this limit. Unlike a variable, it survives `env -i` and setproctitle, and everyone can read it.
_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36


def supervise(launch: Mapping[str, Any]) -> int:
    """Runs the job that runs/control.py describes in `launch`, and returns its exit status.

    One line of JSON on standard output says whether the job was started. Without a `number`, the server has booted.
    """
    os.umask(0o022)
    try:
        started = _start(launch)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        _answer({"error": str(error)})
        return 1
    _answer({"changed": bool(started)})
    if not started:
        return 0
    run, process = started

    def stop(_signal: int, _frame: object) -> None:
        raise InterruptedError

    signal.signal(signal.SIGTERM, stop)
    try:
        status = _wait_for(process.pid)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except InterruptedError:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        run.update(stopped=True)
        run.end_processes(launch["grace"], os.getpid())
        status = _wait_for(process.pid)
    run.update(exit_status=status, ended=time.time())
    # Whatever the job left behind would hold its NPUs and ports. After a stop, it has had its TERM, and has
    # the time that the stop gives.
    state = run.read()
    run.end_processes(state.get("grace", launch["grace"]), os.getpid(), ask=not state["stopped"])
    if launch["docker_script"]:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            docker("rm", "--force", container_name(launch["job"], state["number"]))
    return 0 if run.read()["stopped"] else status


def _start(launch: Mapping[str, Any]) -> tuple[Run, subprocess.Popen[bytes]] | None:
    """None if the job runs already, or has had this run. The lock makes two starts at once one."""
    # Someone may have cleared the logs since a unit was installed.
    os.makedirs(launch["logs"], exist_ok=True)
    os.chdir(launch["logs"])
    if os.getcwd() != launch["logs"]:
        raise ValueError(f"{launch['logs']} has become a link")
    job_directory = os.open(".", DIRECTORY_FLAGS)
    try:
        fcntl.flock(job_directory, fcntl.LOCK_EX)
        numbers = run_numbers(job_directory)
        number = launch.get("number") or max(numbers, default=0) + 1
        if numbers and not _may_follow(job_directory, numbers[-1], number, launch["server"]):
            return None
        for old in numbers[: 1 - KEPT_RUNS]:
            shutil.rmtree(run_name(old), ignore_errors=True)
        return _start_run(launch, number)
    finally:
        os.close(job_directory)


def _may_follow(job_directory: int, last_number: int, number: int, server: str) -> bool:
    with open_run(job_directory, last_number) as last:
        if last_number >= number and last.read()["server"] != server:
            raise ValueError("another server writes to the same directory. Give each its own ascend_log_dir")
        return last_number < number and not last.has_runner() and not last.processes()


def _start_run(launch: Mapping[str, Any], number: int) -> tuple[Run, subprocess.Popen[bytes]]:
    name = run_name(number)
    shutil.rmtree(f".{name}", ignore_errors=True)
    os.mkdir(f".{name}")
    run = Run(os.open(f".{name}", DIRECTORY_FLAGS))
    if run.uid != os.geteuid():
        raise ValueError(f"another user has replaced {name}")
    fcntl.flock(run.directory, fcntl.LOCK_EX)
    mark = int.from_bytes(os.urandom(7), "big") | 1 << 56
    state = {key: launch[key] for key in ("server", "server_count", "directory", "url", "health_url")}
    state["other_health_urls"] = launch.get("other_health_urls", [])
    state.update(format=1, number=number, mark=mark, by_boot=not launch.get("number"), started=time.time())
    state.update(in_container=bool(launch["docker_script"]), exit_status=None, ended=None, stopped=False)
    run.create(state)
    os.mkdir("cann", 0o750, dir_fd=run.directory)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
    console = os.open(CONSOLE, flags, launch["console_mode"], dir_fd=run.directory)
    if os.geteuid() == 0:
        for path in ("cann", CONSOLE):
            os.chown(path, launch["uid"], launch["gid"], dir_fd=run.directory, follow_symlinks=False)
    # Only a whole run gets its name.
    os.rename(f".{name}", name)

    # A Python that was built without libffi has no ctypes. The mark then finds the orphans.
    with contextlib.suppress(ImportError):
        import ctypes

        # An orphan of the job becomes our child, and not that of process 1.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        return run, _spawn(launch, number, mark, console)
    except (OSError, subprocess.SubprocessError) as error:
        run.update(exit_status=126, ended=time.time())
        raise ValueError(f"uid {launch['uid']} cannot run the job's script: {error}") from None
    finally:
        os.close(console)


def _spawn(launch: Mapping[str, Any], number: int, mark: int, console: int) -> subprocess.Popen[bytes]:
    cann_logs = f"{launch['logs']}/{run_name(number)}/cann"
    variables = {"ASCEND_PROCESS_LOG_PATH": cann_logs, "PYTHONUNBUFFERED": "1"}
    if launch.get("with_proxy"):
        variables["NPUOPS_WITH_PROXY"] = "1"
    environment = {**base_environment(), MARK_VARIABLE: str(mark)}
    if launch["docker_script"]:
        # The owner may have no right to use Docker, and can edit docker.sh. So we run the planned text ourselves.
        command = ["bash", "-c", launch["docker_script"], f"{launch['directory']}/docker.sh", "--rm"]
        command += [f"--name={container_name(launch['job'], number)}", f"--user={launch['uid']}:{launch['gid']}"]
        command += [f"--group-add={gid}" for gid in launch["groups"] if gid != launch["gid"]]
        command += [f"--volume={cann_logs}:{cann_logs}", *(f"--env={name}={text}" for name, text in variables.items())]
    else:
        command = [f"{launch['directory']}/run.sh"]
        environment.update(variables, HOME=launch["home"], USER=launch["user"], LOGNAME=launch["user"])

    def prepare() -> None:
        # Under nohup or in the background, these are ignored, and the job could not even trap them.
        for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(ignored, signal.SIG_DFL)
        with contextlib.suppress(ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, mark))
        if os.geteuid() == 0 and not launch["docker_script"]:
            os.setgroups(launch["groups"])
            os.setgid(launch["gid"])
            os.setuid(launch["uid"])
        os.chdir(launch["home"] if os.access(launch["home"], os.X_OK) else "/")

    # pylint: disable-next=subprocess-popen-preexec-fn
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=console,
        stderr=console,
        start_new_session=True,
        preexec_fn=prepare,
    )


def _wait_for(pid: int) -> int:
    """The exit status as a shell gives it. Orphans that end meanwhile are collected too."""
    while True:
        ended, status = os.wait()
        if ended == pid:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _answer(answer: dict[str, Any]) -> None:
    """Answers, and lets go of the streams, so that the SSH session can end. It may be gone already."""
    with contextlib.suppress(OSError):
        os.write(1, f"{json.dumps(answer)}\n".encode())
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)


def main() -> int:
    """systemd names a file that holds the launch, and waits. A module hands it over in a variable, and does not."""
    if LAUNCH_VARIABLE in os.environ:
        return 0 if os.fork() else supervise(json.loads(os.environ[LAUNCH_VARIABLE]))
    with open(sys.argv[1], encoding="utf-8") as file:
        launch = json.load(file)
    return supervise(launch)


if __name__ == "__main__":
    raise SystemExit(main())
