"""Decides which operator packages are built where, and what each server installs or removes.

Servers with the same architecture, chip and CANN version are of one kind. A project is built once for each kind.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.kernels.records import Record
from ...module_utils.kernels.toolchain import SANITIZER_STUBS
from ...module_utils.kernels.vendor_directory import VendorDirectory
from .declarations import Declaration
from .package_cache import PackageFile

_BUILD_TOOLS = ("bisheng", "ld.lld", "make", "ar")
_SANITIZER_SOCS = ("ascend310p", "ascend910b", "ascend910_93", "ascend950")


@dataclass(frozen=True)
class OperatorServer:
    """A server's declared packages, and what discovery found on it."""

    name: str
    declarations: Sequence[Declaration]
    toolchain: Mapping[str, Any]  # As kernel_toolchain_info reports it.
    jobs: int
    coverage: bool
    operator_dir: str
    files_are_current: bool = True  # Whether operators.sh and operators.json are as they were written.
    installed: Mapping[str, Record] = field(default_factory=dict)  # Only the vendors whose files are intact.
    present: Collection[str] = ()  # The vendors that have a record or any files.
    needs_cleanup: Collection[str] = ()  # The vendors that have releases to remove.
    built: Mapping[str, str] = field(default_factory=dict)  # The release that was last built here, by vendor.

    @property
    def kind(self) -> tuple[str, str, str]:
        return self.toolchain["architecture"], self.toolchain["soc"], self.toolchain["cann_version"]


@dataclass(frozen=True)
class Release:
    """One package. `version` is the same for every kind of server, and `id` is not. `name` is for the package cache."""

    declaration: Declaration
    version: str
    id: str
    name: str
    soc: str | None = None


@dataclass(frozen=True)
class PlannedBuild:
    """A package to get from the server `builder`. If `compiles` is false, that server still has it from a past run."""

    release: Release
    builder: str
    compiles: bool


@dataclass(frozen=True)
class ServerPlan:
    """What one server must change."""

    files_are_current: bool
    releases: list[Release] = field(default_factory=list)  # To install, to record again, or to clean up after.
    missing: list[str] = field(default_factory=list)  # The ids of the releases whose package must be sent.
    absent: list[str] = field(default_factory=list)  # The vendors to remove.
    errors: dict[str, str] = field(default_factory=dict)  # Why a vendor cannot be installed.


@dataclass(frozen=True)
class OperatorPlan:
    """`packages` are those that the controller has without a build, by release id."""

    servers: dict[str, ServerPlan] = field(default_factory=dict)
    builds: list[PlannedBuild] = field(default_factory=list)
    packages: dict[str, PackageFile] = field(default_factory=dict)


def plan_operators(
    servers: Sequence[OperatorServer],
    checksum_of: Callable[[Declaration], str],
    find_cached: Callable[[str], PackageFile | None],
) -> OperatorPlan:
    """`checksum_of` reads a project or a ready package. `find_cached` looks a name up in the package cache."""
    plan = OperatorPlan()
    to_build: dict[str, Release] = {}
    servers_of_release: dict[str, list[OperatorServer]] = {}
    for server in servers:
        server_plan = plan.servers[server.name] = ServerPlan(server.files_are_current)
        for declaration in server.declarations:
            if declaration.state == "absent":
                if declaration.vendor in server.present:
                    server_plan.absent.append(declaration.vendor)
                continue
            try:
                checksum = checksum_of(declaration)
                release = _release(server, declaration, checksum)
            except AscendError as error:
                server_plan.errors[declaration.vendor] = str(error)
                continue
            _plan_install(server_plan, server, release)
            if declaration.package:
                plan.packages[release.id] = PackageFile(declaration.package, checksum)
            else:
                to_build.setdefault(release.id, release)
                servers_of_release.setdefault(release.id, []).append(server)
    for release in to_build.values():
        _plan_package(plan, release, servers_of_release[release.id], find_cached)
    return plan


def blocked_vendors(host: str, server_plan: ServerPlan, failed: Sequence[tuple[PlannedBuild, str]]) -> dict[str, str]:
    """The vendors that a server must not install, with the reasons. `failed` has each failed build and its error.

    A build that fails for one kind of server blocks its vendor on all, so that their versions stay the same.
    """
    vendors = {release.declaration.vendor for release in server_plan.releases}
    reasons = {}
    for build, error in failed:
        vendor = build.release.declaration.vendor
        if vendor not in vendors:
            continue
        if build.builder == host:
            reasons[vendor] = error
        elif vendor not in reasons:
            # Only the builder shows the end of its log.
            headline = error.partition(", and ends:\n")[0].rstrip(".")
            reasons[vendor] = f"On {build.builder}: {headline}."
    return {**reasons, **server_plan.errors}


def package_version(declaration: Declaration, checksum: str, coverage: bool) -> str:
    """What identifies a ready package's bytes, or a project's sources and options."""
    if declaration.package:
        return checksum[:16]
    return _digest(checksum, declaration.ops, declaration.sanitizer, declaration.keep_intermediates, coverage)


def _release(server: OperatorServer, declaration: Declaration, checksum: str) -> Release:
    version = package_version(declaration, checksum, server.coverage)
    if declaration.package:
        return Release(declaration, version, version, declaration.vendor)
    unknown = server.toolchain["unknown"]
    if "soc" in unknown:
        raise AscendError(f"The chip is unknown: {unknown['soc']}. Check the driver, or declare a ready package.")
    if "cann_version" in unknown:
        raise AscendError(
            f"CANN's version is unknown: {unknown['cann_version']}. Install CANN, or declare a ready package."
        )
    release_id = _digest(declaration.vendor, version, *server.kind)
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", "-".join([declaration.vendor, *server.kind, release_id]))
    return Release(declaration, version, release_id, name, server.toolchain["soc"])


def _plan_install(server_plan: ServerPlan, server: OperatorServer, release: Release) -> None:
    vendor = release.declaration.vendor
    path = VendorDirectory(server.operator_dir, vendor).operators(release.id)
    desired = Record(release.version, path, release.declaration.priority)
    existing = server.installed.get(vendor)
    if existing != desired or vendor in server.needs_cleanup:
        server_plan.releases.append(release)
    if existing is None or existing.path != desired.path:
        server_plan.missing.append(release.id)


def _plan_package(
    plan: OperatorPlan,
    release: Release,
    servers: list[OperatorServer],
    find_cached: Callable[[str], PackageFile | None],
) -> None:
    """If any of the servers lacks the release, takes its package from the cache, or else plans a build."""
    waiting = [server.name for server in servers if release.id in plan.servers[server.name].missing]
    if not waiting:
        return
    cached = find_cached(release.name)
    if cached:
        plan.packages[release.id] = cached
        return
    try:
        plan.builds.append(_choose_builder(release, servers))
    except AscendError as error:
        for name in waiting:
            plan.servers[name].errors[release.declaration.vendor] = str(error)


def _choose_builder(release: Release, servers: list[OperatorServer]) -> PlannedBuild:
    """A server that still has the package, or else the one that can run the most compiles at once."""
    declaration = release.declaration
    for server in servers:
        if server.built.get(declaration.vendor) == release.id:
            return PlannedBuild(release, server.name, compiles=False)
    builders = [server for server in servers if not _why_cannot_build(server, declaration)]
    if not builders:
        architecture, soc, cann_version = servers[0].kind
        reason = _why_cannot_build(servers[0], declaration)
        raise AscendError(f"No server of its kind ({architecture}, {soc}, CANN {cann_version}) can build it. {reason}")
    fastest = max(builders, key=lambda server: server.jobs)
    return PlannedBuild(release, fastest.name, compiles=True)


def _why_cannot_build(server: OperatorServer, declaration: Declaration) -> str | None:
    toolchain = server.toolchain
    missing = [name for name in _BUILD_TOOLS if not toolchain["tools"][name]]
    if not toolchain["set_env"]:
        missing.append("set_env.sh")
    if missing:
        return f"{server.name} lacks {', '.join(missing)}. Install the CANN toolkit, make and binutils there."
    if not declaration.sanitizer:
        return None
    if toolchain["soc"] not in _SANITIZER_SOCS:
        return f"CANN has no sanitizer for {toolchain['soc']}. Remove sanitizer for these servers."
    if toolchain["soc"] != "ascend950" and not toolchain["sanitizer_stubs"]:
        stubs = f"{toolchain['cann_home']}/{SANITIZER_STUBS}"
        return f"{server.name} has nothing in {stubs}. Install the complete CANN toolkit, or remove sanitizer."
    return None


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]
