"""Runs the job as its child, passes signals on, and waits for work that the job has sent to the background.

It is a part of run.sh, and does in a container what module_utils/runs/following.py does on the host.
The image's first python3 runs it, which may be 3.6.
"""
# ruff: noqa: UP037

import contextlib
import glob
import os
import signal
import subprocess
import sys
import time

RECENT_S = 60
# A script often ends with a kill of its helpers.
LONGEST_DYING_S = 30
ASKED_TO_END = (128 + signal.SIGHUP, 128 + signal.SIGINT, 128 + signal.SIGPIPE, 128 + signal.SIGTERM)
PR_SET_CHILD_SUBREAPER = 36
CLOCK_BOOTTIME = 7


def descendants(ignored: "set[int]") -> "dict[int, float]":
    """The age of each in seconds, by its id."""
    children: "dict[int, list[int]]" = {}
    ages = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append(int(name))
            ages[int(name)] = time.clock_gettime(CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    found, waiting = {}, [os.getpid()]
    while waiting:
        for pid in set(children.get(waiting.pop(), ())) - ignored:
            found[pid] = ages[pid]
            waiting.append(pid)
    return found


def has_npu(pid: int) -> bool:
    return any(os.path.realpath(path).startswith("/dev/davinci") for path in glob.glob(f"/proc/{pid}/fd/*"))


def exit_status(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main() -> int:
    # Process 1 gets the orphans by itself. With --init or --pid=host, this is another process.
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    of_entry_point = set(descendants(set()))
    # Not os.environ, to which Python has added a locale.
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    job = subprocess.Popen(sys.argv[1:], env=environment)
    has_exited = is_stopped = False

    def pass_on(number: int, _frame: object) -> None:
        nonlocal is_stopped
        is_stopped = is_stopped or number == signal.SIGTERM
        # A terminal has sent its Ctrl-C to all of them.
        if number != signal.SIGINT or not os.isatty(0):
            for pid in descendants(of_entry_point) if has_exited else [job.pid]:
                with contextlib.suppress(OSError):
                    os.kill(pid, number)

    for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2"):
        signal.signal(getattr(signal, "SIG" + name), pass_on)
    while not has_exited:
        pid, status = os.wait()
        has_exited = pid == job.pid
    ended = time.monotonic()
    left = {} if is_stopped else descendants(of_entry_point)
    status = exit_status(status)
    if any(age < RECENT_S or has_npu(pid) for pid, age in left.items()):
        while status == 0 and descendants(of_entry_point):
            pid, own = os.wait()
            was_asked = exit_status(own) in ASKED_TO_END and time.monotonic() - ended < LONGEST_DYING_S
            status = 0 if pid in of_entry_point or (was_asked and not is_stopped) else exit_status(own)
    return status


sys.exit(main())
