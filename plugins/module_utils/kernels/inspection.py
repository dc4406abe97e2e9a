"""Everything about a server that bears on its kernel builds, as the modules report it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import Any, Iterator

from .. import sysfs
from ..chips import generation_of
from ..errors import AscendError, UnreadableError
from ..facts import as_plain
from ..host import Host
from ..installation import Installation
from ..tools import Tools
from .build_environment import (
    SCRIPT_NAME,
    CannJobs,
    Resources,
    Settings,
    build_script,
    build_variables,
    cann_jobs,
    read_resources,
    setting_warnings,
    size_builds,
)
from .scripts import checked_directory, write_files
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


# The old chip that is named plain 910B is an ascend910; an ascend910b is a 910B1 to 910B4.
SOC_OF_GENERATION = {
    "310": "ascend310",
    "310b": "ascend310b",
    "310p": "ascend310p",
    "910a": "ascend910",
    "a2": "ascend910b",
    "a3": "ascend910_93",
    "950": "ascend950",
}


def find_soc(host: Host) -> str:
    """The PCI bus comes first: it answers while the NPUs are busy or hung."""
    found: set[str | None] = set(sysfs.pci_generations(host))
    if len(found) != 1:
        found = set(map(generation_of, Tools(host, Installation(host)).chip_map().chips))
    generation = found.pop() if len(found) == 1 else None
    if generation is None:
        raise UnreadableError("'npu-smi info -m' does not show chips of one known kind")
    return SOC_OF_GENERATION[generation]


def write_environment(
    host: Host, config_dir: str, settings: Settings, check_mode: bool, diff_mode: bool
) -> tuple[dict[str, Any], list[str]]:
    """Returns the module's result and its warnings."""
    path = posixpath.join(checked_directory(config_dir, "ascend_config_dir"), SCRIPT_NAME)
    found = inspect(host)
    sizing, ccache = size_builds(found.resources, settings), found.toolchain.tools["ccache"]
    variables = build_variables(sizing.jobs, settings, ccache)
    written = write_files(host, {path: build_script(variables)}, check_mode, diff_mode)
    shared = f", shared among {settings.concurrent_builds} builds" if settings.concurrent_builds > 1 else ""
    summary = [
        f"jobs in {path}: {sizing.jobs} (the CPUs allow {sizing.by_cpus} and the memory {sizing.by_memory}{shared})",
        f"jobs without it: {found.cann_jobs.count or 'unknown'} ({found.cann_jobs.reason})",
        f"compiler: {found.toolchain.tools['bisheng'] or found.toolchain.tools['ccec'] or 'not found'}",
    ]
    result = {"path": path, "jobs": sizing.jobs, "variables": variables, "summary": summary}
    warnings = [*found.warnings(), *setting_warnings(sizing, settings, ccache)]
    return {**written, **result, "toolchain": found.as_dict()}, warnings
