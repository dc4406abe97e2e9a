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
    """`before` and `after` hold the distinct masks of the process's threads."""

    pid: int
    status: str
    desired: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


def own_pid(process: Process, in_host_namespace: bool) -> int | None:
    """The pid that a process of npu-smi's table has here, or None if that cannot be shown.

    The same number means another process in another namespace, so it must also have an NPU open.
    """
    pid = process.pid if in_host_namespace or process.container_pid is None else process.container_pid
    for name in Host().names(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if _NPU_NODE.search(os.readlink(f"/proc/{pid}/fd/{name}")):
                return pid
    return None


def is_host_namespace() -> bool:
    return os.readlink("/proc/self/ns/pid") == _HOST_NAMESPACE


def pin(psutil: Any, pid: int, desired: Collection[int], check_mode: bool) -> Outcome:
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
    old, new = (tuple(sorted(set(map(format_ids, masks.values())))) for masks in (before, after))
    within = all(mask <= set(desired) for mask in after.values())
    return Outcome(pid, "pinned" if new == (label,) else "restricted" if within else "forbidden", label, old, new)


def _pin_threads(psutil: Any, process: Any, target: frozenset[int]) -> dict[int, frozenset[int]]:
    """A thread that is born meanwhile may inherit the old mask, so look again until there is no new one."""
    tried: set[int] = set()
    for _pass in range(_PASSES):
        due = [thread for thread, mask in _masks(psutil, process).items() if mask != target and thread not in tried]
        if not due:
            break
        tried.update(due)
        for thread in due:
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
    masks = {}
    for thread in process.threads():
        with contextlib.suppress(psutil.NoSuchProcess):
            masks[thread.id] = frozenset(psutil.Process(thread.id).cpu_affinity())
    if not masks or process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.NoSuchProcess(process.pid)
    return masks


def _allowed(pid: int, desired: frozenset[int]) -> frozenset[int]:
    """What the kernel would leave of a mask, as far as it shows: check mode must foresee it."""
    host = Host()
    cpuset = (host.read(f"/proc/{pid}/cpuset") or "/").strip()
    places = (
        "/sys/devices/system/cpu/online",
        f"/sys/fs/cgroup{cpuset}/cpuset.cpus.effective",
        f"/sys/fs/cgroup/cpuset{cpuset}/cpuset.effective_cpus",
    )
    return desired.intersection(*(parse_ids(text, HIGHEST_CPU) for text in map(host.read, places) if text))
