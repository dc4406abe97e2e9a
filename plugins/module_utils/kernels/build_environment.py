"""The compile environment that fits a server, and the text of kernel_build.sh."""

from __future__ import annotations

import math
import re
import shlex
from dataclasses import dataclass
from fractions import Fraction
from typing import Iterator, Mapping

from ..errors import AscendError
from .cann_jobs import COUNT, DEPRECATED_COUNT, PROJECT_SWITCH, cann_cap
from .resources import Resources
from .scripts import SCRIPT_HEAD, checked_folder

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
        LOG_DIR: settings.log_dir and checked_folder(settings.log_dir, "ascend_kernel_log_dir"),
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
            f"CANN hands the log folder {settings.log_dir!r} to a shell without quotes, which breaks builds that you "
            "start by hand. Give ascend_kernel_log_dir a name without blanks or punctuation."
        )
