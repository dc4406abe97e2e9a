"""How many compiles a server runs at once, and kernel_build.sh, which sets that count.

There are two counts: ours, which fits the server's CPUs and memory, and the one that CANN chooses without the script.
"""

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

# The variables that CANN and its projects read. The first two override the third.
PROJECT_SWITCH = "TILINGKEY_PAR_COMPILE"
DEPRECATED_COUNT = "ASCENDC_PAR_COMPILE_JOB"
OPERATOR_COUNT = "TILINGKEY_PARALLEL_JOB"
PROJECT_COUNT = "MAX_JOBS"
LOG_DIR = "ASCENDC_BUILD_LOG_DIR"
COVERAGE = "ASCENDC_COV"
CCACHE = "ASCENDC_CCACHE_EXECUTABLE"

_CANN_DEFAULT = 64
_CANN_SMALL_DEFAULT = 8
_SMALL_DEFAULT_SOCS = ("ascend910", "ascend310p", "ascend610")

_SETTING_MINIMUMS = {"job_memory_gib": 0.01, "reserved_memory_gib": 0, "concurrent_builds": 1}
_SETTING_MAXIMUM = 1_000_000
_GIB = 1 << 30
_CGROUPS = "/sys/fs/cgroup"
_HIGHEST_CPU = 65535


@dataclass(frozen=True)
class Settings:
    """The user's ascend_kernel_* variables."""

    job_memory_gib: float = 4
    reserved_memory_gib: float = 8
    concurrent_builds: int = 1
    log_dir: str | None = None
    coverage: bool = False
    ccache: bool = False

    def __post_init__(self) -> None:
        for name, minimum in _SETTING_MINIMUMS.items():
            value = getattr(self, name)
            if not minimum <= value <= _SETTING_MAXIMUM:
                raise AscendError(f"ascend_kernel_{name} is {value}. Give {minimum} to {_SETTING_MAXIMUM}.")


@dataclass(frozen=True)
class Resources:
    """What builds may use. `cpus` counts the affinity mask. A limit is the lowest of our cgroup and its ancestors."""

    cpus: int
    memory_bytes: int
    cpu_limit: float | None = None
    memory_limit_bytes: int | None = None


@dataclass(frozen=True)
class Sizing:
    """The jobs that the CPUs and the memory each allow for all builds together, and the count for one build."""

    by_cpus: int
    by_memory: int
    jobs: int


@dataclass(frozen=True)
class CannJobs:
    """CANN's own count. It is None if CANN would raise an error, or if it depends on a chip that is unknown."""

    count: int | None
    cap: int
    reason: str


def read_resources(host: Host) -> Resources:
    """The CPUs and the memory that the login session may use."""
    if host.read("/proc/meminfo") is None:
        # A prefix that was mounted without /proc still runs on our kernel.
        host = Host()
    total = re.search(r"^MemTotal:\s*([0-9]{1,18}) kB$", host.read("/proc/meminfo") or "", re.MULTILINE)
    if not total:
        raise AscendError("/proc/meminfo shows no MemTotal, so builds cannot be sized. Check that /proc is mounted.")
    memory = int(total[1]) * 1024
    return Resources(_count_cpus(host), memory, _cpu_limit(host), _memory_limit(host, memory))


def size_builds(resources: Resources, settings: Settings) -> Sizing:
    """Our count: one job for each CPU, or as many as fit in memory, whichever is less."""
    by_cpus = min(resources.cpus, math.ceil(resources.cpu_limit or resources.cpus))
    memory = resources.memory_bytes
    if resources.memory_limit_bytes is not None:
        memory = min(memory, resources.memory_limit_bytes)
    # As decimals: in binary, 12 // 0.1 is 119.
    available_gib = Fraction(memory, _GIB) - Fraction(str(settings.reserved_memory_gib))
    by_memory = max(0, available_gib // Fraction(str(settings.job_memory_gib)))
    share = min(by_cpus, by_memory) // settings.concurrent_builds
    return Sizing(by_cpus, by_memory, max(1, min(share, _cann_cap(resources.cpus))))


def build_variables(jobs: int, settings: Settings, ccache: str | None) -> dict[str, str]:
    """What kernel_build.sh exports. `ccache` is that program's path, if the server has it."""
    variables = {OPERATOR_COUNT: str(jobs), PROJECT_COUNT: str(jobs)}
    if settings.log_dir:
        variables[LOG_DIR] = checked_directory(settings.log_dir, "ascend_kernel_log_dir")
    if settings.coverage:
        variables[COVERAGE] = "1"
    if settings.ccache and ccache:
        variables[CCACHE] = ccache
    return variables


def build_script(variables: Mapping[str, str]) -> str:
    """The text of kernel_build.sh."""
    lines = [
        f"# CANN would follow either of these, and ignore {OPERATOR_COUNT}.",
        f"unset {PROJECT_SWITCH} {DEPRECATED_COUNT}",
    ]
    for name, value in variables.items():
        lines.append(f"export {name}={shlex.quote(value)}")
    return SCRIPT_HEAD + "\n".join(lines) + "\n"


def setting_warnings(sizing: Sizing, settings: Settings, ccache: str | None) -> Iterator[str]:
    """Warnings about settings that do not suit this server."""
    if sizing.by_memory < settings.concurrent_builds:
        yield (
            f"The memory leaves less than {settings.job_memory_gib:g} GiB for each build, so even one job may be "
            "killed. Raise the memory limit, or lower ascend_kernel_reserved_memory_gib or "
            "ascend_kernel_concurrent_builds."
        )
    if settings.ccache and not ccache:
        yield "ccache was not found, so builds run without it. Install it, or set ascend_kernel_ccache to false."
    if re.search(r"[^\w/.+-]", settings.log_dir or ""):
        yield (
            f"CANN passes the log directory {settings.log_dir!r} to a shell without quotes, which breaks builds that "
            "you start by hand. Give ascend_kernel_log_dir a name without spaces or punctuation."
        )


def cann_jobs(environ: Mapping[str, str], cpus: int, soc: str | None, tiling_keys: int | None = None) -> CannJobs:
    """The count that CANN chooses for one operator. Without `tiling_keys`, the operator is assumed to have many."""
    cap = _cann_cap(cpus)
    switch = environ.get(PROJECT_SWITCH, "0")
    if switch == "1":
        reason = f"{PROJECT_SWITCH}=1 runs make without -j: one job, unless a parent make shares its job slots"
        return CannJobs(1, cap, reason)
    if DEPRECATED_COUNT in environ:
        count, reason = _requested_count(DEPRECATED_COUNT, environ[DEPRECATED_COUNT], cap)
        if OPERATOR_COUNT in environ:
            reason += f"; it overrides {OPERATOR_COUNT}"
    elif OPERATOR_COUNT in environ:
        count, reason = _requested_count(OPERATOR_COUNT, environ[OPERATOR_COUNT], cap)
    else:
        count, reason = _default_count(cap, soc, tiling_keys)
    if switch != "0":
        reason += f"; {PROJECT_SWITCH}={switch[:40]!r} acts as 0, with a warning"
    return CannJobs(count, cap, reason)


def _cann_cap(cpus: int) -> int:
    return max(1, 2 * cpus - 2)


def _requested_count(variable: str, text: str, cap: int) -> tuple[int | None, str]:
    try:
        requested = int(text)
    except ValueError:
        return None, f"{variable}={text[:40]!r} is not a whole number, so CANN raises an error"
    if variable == DEPRECATED_COUNT and requested == 1:
        return cap, f"the deprecated {variable}=1 means as many as the cap allows, not one"
    count = min(max(1, requested), cap)
    if count != requested:
        return count, f"{variable}={requested} is limited to the range 1 to {cap}"
    return count, f"{variable}={requested}"


def _default_count(cap: int, soc: str | None, tiling_keys: int | None) -> tuple[int | None, str]:
    limit = min(cap, tiling_keys or cap)
    if soc is None and limit > _CANN_SMALL_DEFAULT:
        return None, f"the default is {_CANN_SMALL_DEFAULT} or {_CANN_DEFAULT} by the chip, which is unknown"
    default = _CANN_SMALL_DEFAULT if soc in _SMALL_DEFAULT_SOCS else _CANN_DEFAULT
    if default <= limit:
        return default, f"the default for {soc}"
    if limit == cap:
        return limit, "the default, limited to the cap"
    return limit, "the default, limited to the number of tiling keys"


def _count_cpus(host: Host) -> int:
    cpus = _parse_cpus(host.read("/sys/devices/system/cpu/online") or "")
    mask = re.search(r"^Cpus_allowed_list:(.*)$", host.read("/proc/self/status") or "", re.MULTILINE)
    if mask:
        # The mask may name CPUs that are offline.
        cpus = (cpus & _parse_cpus(mask[1])) or cpus
    return len(cpus or os.sched_getaffinity(0))


def _parse_cpus(text: str) -> set[int]:
    try:
        return set(parse_ids(text, _HIGHEST_CPU))
    except ValueError:
        return set()


def _cpu_limit(host: Host) -> float | None:
    limits = []
    for directory in _cgroup_directories(host, "cpu"):
        numbers = _read_numbers(host, directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2 and all(numbers):
            quota, period = numbers
            limits.append(quota / period)
    return min(limits, default=None)


def _memory_limit(host: Host, total: int) -> int | None:
    limits = [total]
    for directory in _cgroup_directories(host, "memory"):
        limits += _read_numbers(host, directory, "memory.max", "memory.limit_in_bytes")
    # cgroup v1 writes "no limit" as a huge number.
    return min(limits) if min(limits) < total else None


def _read_numbers(host: Host, directory: str, *names: str) -> list[int]:
    """The numbers in a cgroup's files. `max` and `-1` mean no limit, and are left out."""
    numbers = []
    for name in names:
        for word in (host.read(f"{directory}/{name}") or "").split():
            if re.fullmatch("[0-9]{1,20}", word):
                numbers.append(int(word))
    return numbers


def _cgroup_directories(host: Host, controller: str) -> Iterator[str]:
    """Our cgroup and its ancestors. A container's own cgroup is at the top of the mount, whatever /proc shows."""
    for line in (host.read("/proc/self/cgroup") or "").splitlines():
        controllers, _colon, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = [_CGROUPS]
        elif controller in controllers.split(","):
            mounts = [f"{_CGROUPS}/{controllers}", f"{_CGROUPS}/{controller}"]
        else:
            continue
        parts = [part for part in path.split("/") if part]
        if ".." in parts:
            # The cgroup is outside our namespace, so only the top of the mount can be read.
            parts = []
        for depth in range(len(parts) + 1):
            for mount in mounts:
                yield "/".join([mount, *parts[:depth]])
