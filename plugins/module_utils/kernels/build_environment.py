"""The compile environment that fits a server's CPUs and memory, and the text of kernel_build.sh."""

from __future__ import annotations

import math
import os
import re
import shlex
from dataclasses import dataclass
from fractions import Fraction
from typing import Iterator, Mapping

from ..errors import AscendError
from ..host import Host
from ..lists import parse_ids
from .scripts import SCRIPT_HEAD, checked_directory

SCRIPT_NAME = "kernel_build.sh"
OUTER_COUNT = "MAX_JOBS"
LOG_DIR = "ASCENDC_BUILD_LOG_DIR"
COVERAGE = "ASCENDC_COV"
CCACHE = "ASCENDC_CCACHE_EXECUTABLE"

_GIB = 1 << 30
_MOST = 1_000_000


@dataclass(frozen=True)
class Settings:
    job_memory_gib: float = 4
    reserved_memory_gib: float = 8
    concurrent_builds: int = 1
    log_dir: str | None = None
    coverage: bool = False
    ccache: bool = False

    def __post_init__(self) -> None:
        for name, least in (("job_memory_gib", 0.01), ("reserved_memory_gib", 0), ("concurrent_builds", 1)):
            if not least <= getattr(self, name) <= _MOST:
                raise AscendError(f"ascend_kernel_{name} is {getattr(self, name)}. Give {least} to {_MOST}.")


@dataclass(frozen=True)
class Sizing:
    """What the CPUs and the memory each allow for all builds together, and the count that follows for one."""

    by_cpus: int
    by_memory: int
    jobs: int


def size_builds(resources: Resources, settings: Settings) -> Sizing:
    by_cpus = min(resources.cpus, math.ceil(resources.cpu_limit or resources.cpus))
    limit = resources.memory_limit_bytes
    memory_gib = Fraction(resources.memory_bytes if limit is None else min(limit, resources.memory_bytes), _GIB)
    # As decimals: in binary, 12 // 0.1 is 119.
    spare_gib = memory_gib - Fraction(str(settings.reserved_memory_gib))
    by_memory = max(0, spare_gib // Fraction(str(settings.job_memory_gib)))
    share = min(by_cpus, by_memory) // settings.concurrent_builds
    return Sizing(by_cpus, by_memory, max(1, min(share, cann_cap(resources.cpus))))


def build_variables(jobs: int, settings: Settings, ccache: str | None) -> dict[str, str]:
    """`ccache` is the program's path, if the server has it."""
    variables = {
        COUNT: str(jobs),
        OUTER_COUNT: str(jobs),
        LOG_DIR: settings.log_dir and checked_directory(settings.log_dir, "ascend_kernel_log_dir"),
        COVERAGE: "1" if settings.coverage else None,
        CCACHE: ccache if settings.ccache else None,
    }
    return {name: value for name, value in variables.items() if value}


def build_script(variables: Mapping[str, str]) -> str:
    lines = [
        f"# CANN would follow either of these, and ignore {COUNT}.",
        f"unset {PROJECT_SWITCH} {DEPRECATED_COUNT}",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
    ]
    return SCRIPT_HEAD + "\n".join(lines) + "\n"


def setting_warnings(sizing: Sizing, settings: Settings, ccache: str | None) -> Iterator[str]:
    if sizing.by_memory < settings.concurrent_builds:
        yield (
            f"The memory leaves less than {settings.job_memory_gib:g} GiB for each build, so even one job may be "
            "killed. Raise the memory limit, or lower ascend_kernel_reserved_memory_gib or "
            "ascend_kernel_concurrent_builds."
        )
    if settings.ccache and not ccache:
        yield "ccache was not found, so builds go without it. Install it, or set ascend_kernel_ccache to false."
    if re.search(r"[^\w/.+-]", settings.log_dir or ""):
        yield (
            f"CANN hands the log directory {settings.log_dir!r} to a shell without quotes, which breaks builds that you "
            "start by hand. Give ascend_kernel_log_dir a name without blanks or punctuation."
        )


PROJECT_SWITCH = "TILINGKEY_PAR_COMPILE"
DEPRECATED_COUNT = "ASCENDC_PAR_COMPILE_JOB"
COUNT = "TILINGKEY_PARALLEL_JOB"

_DEFAULT, _SMALL_DEFAULT = 64, 8
_SMALL_DEFAULT_SOCS = ("ascend910", "ascend310p", "ascend610")


@dataclass(frozen=True)
class CannJobs:
    """`count` is None where CANN would raise an error, or the chip that decides is unknown."""

    count: int | None
    cap: int
    reason: str


def cann_cap(cpus: int) -> int:
    return max(1, 2 * cpus - 2)


def cann_jobs(environ: Mapping[str, str], cpus: int, soc: str | None, tiling_keys: int | None = None) -> CannJobs:
    """Without `tiling_keys`, the count is that of an operator with many."""
    cap, switch = cann_cap(cpus), environ.get(PROJECT_SWITCH, "0")
    if switch == "1":
        reason = f"{PROJECT_SWITCH}=1 runs make without -j: one job, unless a parent make shares its job slots"
        return CannJobs(1, cap, reason)
    variable = next((name for name in (DEPRECATED_COUNT, COUNT) if name in environ), None)
    count, reason = _asked(variable, environ[variable], cap) if variable else _default(cap, soc, tiling_keys)
    if variable == DEPRECATED_COUNT and COUNT in environ:
        reason += f"; it beats {COUNT}"
    if switch != "0":
        reason += f"; {PROJECT_SWITCH}={switch[:40]!r} acts as 0, with a warning"
    return CannJobs(count, cap, reason)


def _asked(variable: str, text: str, cap: int) -> tuple[int | None, str]:
    try:
        asked = int(text)
    except ValueError:
        return None, f"{variable}={text[:40]!r} is not a whole number, so CANN raises an error"
    if variable == DEPRECATED_COUNT and asked == 1:
        return cap, f"the deprecated {variable}=1 means as many as the cap allows, not one"
    count = min(max(1, asked), cap)
    return count, f"{variable}={asked}" + ("" if count == asked else f" is held within 1 to {cap}")


def _default(cap: int, soc: str | None, tiling_keys: int | None) -> tuple[int | None, str]:
    most = min(cap, tiling_keys or cap)
    if soc is None and most > _SMALL_DEFAULT:
        return None, f"the default is {_SMALL_DEFAULT} or {_DEFAULT} by the chip, which is unknown"
    default = _SMALL_DEFAULT if soc in _SMALL_DEFAULT_SOCS else _DEFAULT
    if default <= most:
        return default, f"the default for {soc}"
    return most, "the default, held to " + ("the cap" if most == cap else "the number of tiling keys")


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
    for directory in _cgroup_directories(host, "memory"):
        yield from _numbers(host, directory, "memory.max", "memory.limit_in_bytes")


def _cpu_limits(host: Host) -> Iterator[float]:
    for directory in _cgroup_directories(host, "cpu"):
        numbers = _numbers(host, directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2 and all(numbers):
            yield numbers[0] / numbers[1]


def _numbers(host: Host, directory: str, *names: str) -> list[int]:
    """`max` and `-1` mean no limit, and are left out."""
    words = [word for name in names for word in (host.read(f"{directory}/{name}") or "").split()]
    return [int(word) for word in words if re.fullmatch("[0-9]{1,20}", word)]


def _cgroup_directories(host: Host, controller: str) -> Iterator[str]:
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
