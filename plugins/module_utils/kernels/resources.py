"""The CPUs and the memory that a build may use. Only totals and limits are read, never what is free now."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Iterator

from ..errors import AscendError
from ..host import Host
from ..id_ranges import parse_ids

_CGROUPS = "/sys/fs/cgroup"
_HIGHEST_CPU = 65535


@dataclass(frozen=True)
class Resources:
    """`cpus` are those in the affinity mask. The limits are the tightest of the cgroup and its ancestors, if any."""

    cpus: int
    memory_bytes: int
    cpu_limit: float | None = None
    memory_limit_bytes: int | None = None


def read_resources(host: Host) -> Resources:
    # A prefix that was mounted without /proc still runs on our kernel.
    kernel = host if host.read("/proc/meminfo") is not None else Host()
    total = re.search(r"^MemTotal:\s*([0-9]{1,18}) kB$", kernel.read("/proc/meminfo") or "", re.MULTILINE)
    if not total:
        raise AscendError("/proc/meminfo shows no MemTotal, so builds cannot be sized. Check that /proc is mounted.")
    memory = int(total[1]) * 1024
    # cgroup v1 writes "no limit" as a huge number.
    memory_limit = min((limit for limit in _memory_limits(kernel) if limit < memory), default=None)
    return Resources(_cpus(kernel), memory, min(_cpu_limits(kernel), default=None), memory_limit)


def _cpus(host: Host) -> int:
    mask = re.search(r"^Cpus_allowed_list:(.*)$", host.read("/proc/self/status") or "", re.MULTILINE)
    online, allowed = _cpu_set(host.read("/sys/devices/system/cpu/online")), _cpu_set(mask[1] if mask else None)
    # The mask may name CPUs that are offline.
    return len(online & allowed or online) or len(os.sched_getaffinity(0))


def _cpu_set(text: str | None) -> set[int]:
    try:
        return set(parse_ids(text or "", _HIGHEST_CPU))
    except ValueError:
        return set()


def _memory_limits(host: Host) -> Iterator[int]:
    for folder in _cgroup_folders(host, "memory"):
        yield from _numbers(host, folder, "memory.max", "memory.limit_in_bytes")


def _cpu_limits(host: Host) -> Iterator[float]:
    for folder in _cgroup_folders(host, "cpu"):
        numbers = _numbers(host, folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2 and all(numbers):
            yield numbers[0] / numbers[1]


def _numbers(host: Host, folder: str, *names: str) -> list[int]:
    """`max` and `-1` mean no limit, and are left out."""
    words = [word for name in names for word in (host.read(f"{folder}/{name}") or "").split()]
    return [int(word) for word in words if re.fullmatch("[0-9]{1,20}", word)]


def _cgroup_folders(host: Host, controller: str) -> Iterator[str]:
    """Ours and its ancestors. A container has its own cgroup at the mount's top, whatever path /proc shows."""
    for line in (host.read("/proc/self/cgroup") or "").splitlines():
        controllers, _colon, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = [_CGROUPS]
        elif controller in controllers.split(","):
            mounts = [f"{_CGROUPS}/{controllers}", f"{_CGROUPS}/{controller}"]
        else:
            continue
        parts = [part for part in path.split("/") if part]
        for depth in range(1 if ".." in parts else len(parts) + 1):
            yield from ("/".join([mount, *parts[:depth]]) for mount in mounts)
