"""Brings a server's kernel_build.sh up to date."""

from __future__ import annotations

import posixpath
from typing import Any

from ..host import Host
from .build_environment import SCRIPT_NAME, Settings, build_script, build_variables, setting_warnings, size_builds
from .inspection import inspect
from .scripts import checked_folder, write_files


def write_environment(
    host: Host, config_dir: str, settings: Settings, check_mode: bool, diff_mode: bool
) -> tuple[dict[str, Any], list[str]]:
    """Returns the module's result and its warnings."""
    path = posixpath.join(checked_folder(config_dir, "ascend_config_dir"), SCRIPT_NAME)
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
