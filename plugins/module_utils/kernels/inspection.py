"""Everything about a server that bears on its kernel builds, as the modules report it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import Any, Iterator

from ..errors import AscendError, UnreadableError
from ..facts import as_plain
from ..host import Host
from .cann_jobs import CannJobs, cann_jobs
from .resources import Resources, read_resources
from .soc import find_soc
from .toolchain import CANN_TOOLS, Toolchain, find_toolchain, shadowing_linker


@dataclass(frozen=True)
class Inspection:
    toolchain: Toolchain
    shadowing_linker: str | None
    soc: str | None
    why_no_soc: str | None
    resources: Resources
    cann_jobs: CannJobs

    def as_dict(self) -> dict[str, Any]:
        toolchain = self.toolchain
        no_cann = "no CANN toolkit was found"
        unknown = {
            "soc": self.why_no_soc,
            "cann_home": None if toolchain.home else no_cann,
            "cann_version": None if toolchain.version else "it has no install record" if toolchain.home else no_cann,
        }
        return {
            "architecture": toolchain.architecture,
            "soc": self.soc,
            "cann_home": toolchain.home,
            "cann_version": toolchain.version,
            "set_env": toolchain.setup,
            "tools": dict(toolchain.tools),
            "shadowing_linker": self.shadowing_linker,
            "sanitizer_stubs": toolchain.has_sanitizer_stubs,
            "resources": as_plain(self.resources),
            "cann_jobs": as_plain(self.cann_jobs),
            "unknown": {name: reason for name, reason in unknown.items() if reason},
        }

    def warnings(self) -> Iterator[str]:
        home, tools = self.toolchain.home, self.toolchain.tools
        missing = ", ".join(name for name in CANN_TOOLS if not tools[name])
        if missing:
            where = f"{home} lacks {missing}" if home else "/usr/local/Ascend has no cann and no ascend-toolkit"
            yield f"No whole Ascend C toolchain was found: {where}. To compile here, install the CANN toolkit."
        for name, package in (("make", "make"), ("ar", "binutils")):
            if not tools[name] and not missing:
                yield f"CANN's builds need {name}, which was not found. Install the package {package}."
        if self.shadowing_linker:
            yield (
                f"{self.shadowing_linker} cannot link kernels, and shadows Huawei's linker on PATH. "
                f"Before you compile by hand, put {posixpath.dirname(tools['ld.lld'] or '')} first on PATH."
            )


def inspect(host: Host, tiling_keys: int | None = None) -> Inspection:
    if tiling_keys is not None and tiling_keys < 1:
        raise AscendError(f"tiling_keys is {tiling_keys}. Give 1 or more, or leave it out.")
    toolchain, resources = find_toolchain(host), read_resources(host)
    soc = why_no_soc = None
    try:
        soc = find_soc(host)
    except UnreadableError as error:
        why_no_soc = error.reason
    jobs = cann_jobs(host.environ, resources.cpus, soc, tiling_keys)
    return Inspection(toolchain, shadowing_linker(host, toolchain), soc, why_no_soc, resources, jobs)
