"""Pins running processes, thread by thread."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from dataclasses import dataclass
from typing import Any, Collection

from .facts import Process
from .host import Host
from .lists import HIGHEST_CPU, format_ids, parse_ids

# The kernel gives the first PID namespace this fixed number.
_HOST_NAMESPACE = "pid:[4026531836]"
_NPU_NODE = re.compile(r"/dev/(davinci[0-9]+|davinci_manager|devmm_svm)$")
_PASSES = 5


@dataclass(frozen=True)
class Outcome:
    """The result for one process. `before` and `after` hold the distinct CPU lists of its threads."""

    pid: int
    status: str
    wanted: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


def own_pid(process: Process, in_host_namespace: bool) -> int | None:
    """The pid, in our namespace, of a process that npu-smi lists. None if that cannot be proved.

    In another namespace the same number is another process, so the process must also have an NPU open.
    """
    pid = process.pid
    if not in_host_namespace and process.container_pid is not None:
        pid = process.container_pid
    for name in Host().names(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if _NPU_NODE.search(os.readlink(f"/proc/{pid}/fd/{name}")):
                return pid
    return None


def is_host_namespace() -> bool:
    return os.readlink("/proc/self/ns/pid") == _HOST_NAMESPACE


def pin(psutil: Any, pid: int, desired: Collection[int], check_mode: bool) -> Outcome:
    """Pin every thread of a process. `psutil` is passed in, since the module reports its absence."""
    label = format_ids(desired)
    try:
        process = psutil.Process(pid)
        before = after = _masks(psutil, process)
        target = _allowed(pid, frozenset(desired))
        if target and check_mode:
            after = dict.fromkeys(before, target)
        elif target:
            after = _pin_threads(psutil, process, target)
    except psutil.NoSuchProcess:
        return Outcome(pid, "gone", label)
    except psutil.AccessDenied:
        return Outcome(pid, "denied", label)
    new_lists = _distinct_lists(after)
    if new_lists == (label,):
        status = "pinned"
    elif all(mask.issubset(desired) for mask in after.values()):
        status = "restricted"
    else:
        status = "forbidden"
    return Outcome(pid, status, label, _distinct_lists(before), new_lists)


def _distinct_lists(masks: dict[int, frozenset[int]]) -> tuple[str, ...]:
    return tuple(sorted({format_ids(mask) for mask in masks.values()}))


def _pin_threads(psutil: Any, process: Any, target: frozenset[int]) -> dict[int, frozenset[int]]:
    """Return the new masks. A thread that starts meanwhile may inherit the old mask, so this takes several passes."""
    tried: set[int] = set()
    for _pass in range(_PASSES):
        masks = _masks(psutil, process)
        pending = [thread for thread in masks if masks[thread] != target and thread not in tried]
        if not pending:
            break
        tried.update(pending)
        for thread in pending:
            try:
                psutil.Process(thread).cpu_affinity(sorted(target))
            except (psutil.NoSuchProcess, ValueError):
                # psutil raises ValueError for a mask that the thread's cpuset forbids.
                continue
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
    return _masks(psutil, process)


def _masks(psutil: Any, process: Any) -> dict[int, frozenset[int]]:
    """The CPUs of each thread, by thread id."""
    masks = {}
    for thread in process.threads():
        with contextlib.suppress(psutil.NoSuchProcess):
            masks[thread.id] = frozenset(psutil.Process(thread.id).cpu_affinity())
    if not masks or process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.NoSuchProcess(process.pid)
    return masks


def _allowed(pid: int, desired: frozenset[int]) -> frozenset[int]:
    """The desired CPUs that are online and in the cpuset, so that check mode can predict the result."""
    host = Host()
    cpuset = (host.read(f"/proc/{pid}/cpuset") or "/").strip()
    paths = (
        "/sys/devices/system/cpu/online",
        f"/sys/fs/cgroup{cpuset}/cpuset.cpus.effective",
        f"/sys/fs/cgroup/cpuset{cpuset}/cpuset.effective_cpus",
    )
    allowed = desired
    for path in paths:
        text = host.read(path)
        if text:
            allowed = allowed.intersection(parse_ids(text, HIGHEST_CPU))
    return allowed
