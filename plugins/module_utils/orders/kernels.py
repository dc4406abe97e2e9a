"""Orders that set up kernel builds, and build and install operator packages."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..kernels.build_environment import Settings
from ..kernels.building import Build, provide_package
from ..kernels.inspection import write_environment
from ..kernels.installing import Installer, Package
from ..kernels.logged_command import long_work
from ..kernels.project import Recipe
from ..kernels.records import discover_operators
from ..kernels.vendor_directory import VendorDirectory
from .call import Call, Values


def prepare(call: Call, config_dir: str, settings: Mapping[str, Any], operators: Mapping[str, Any] | None) -> Values:
    """Writes kernel_build.sh. With `operators`, it also reads what is installed of those vendors."""
    values, warnings = write_environment(call.host, config_dir, Settings(**settings), call.check_mode, call.diff_mode)
    found = discover_operators(call.host, config_dir, **operators) if operators else None
    return {**values, "warnings": warnings, "operators": found}


def build(call: Call, operator_dir: str, recipe: Mapping[str, Any], timeout: float, **details: Any) -> Values:
    directory = VendorDirectory(operator_dir, recipe["vendor"])
    sources = call.files.get("sources.tar.gz")
    with long_work(timeout):
        wanted = Build(directory=directory, recipe=Recipe(**recipe), timeout=timeout, sources=sources, **details)
        return provide_package(call.host, wanted, call.directory_to_fetch_from, call.check_mode)


def install(
    call: Call, packages: Sequence[Mapping[str, Any]], absent: Sequence[str], timeout: float, **details: Any
) -> Values:
    installer = Installer(call.host, timeout=timeout, check_mode=call.check_mode, diff_mode=call.diff_mode, **details)
    wanted = [Package(file=call.files.get(f"{package['vendor']}.run"), **package) for package in packages]
    with long_work(timeout):
        return installer.apply(wanted, absent)
