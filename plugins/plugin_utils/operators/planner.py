"""Decides which packages are built where, and what each server installs or removes."""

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


@dataclass(frozen=True)
class Release:
    """One package. `version` is the same for every kind of server, and `id` is not. `name` is for its file."""

    declaration: Declaration
    version: str
    id: str
    name: str
    soc: str | None = None


@dataclass(frozen=True)
class Task:
    """With `compiles` false, the builder still has the package, and only hands it over."""

    release: Release
    builder: str
    compiles: bool


@dataclass(frozen=True)
class Work:
    """One server's part. Of `releases`, it lacks those whose ids are in `lacking`. `refusals` is by vendor."""

    releases: list[Release] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    work: dict[str, Work]


def make_plan(
    servers: Sequence[Server], checksum_of: Callable[[Declaration], str], is_at_hand: Callable[[Release], bool]
) -> Plan:
    """`checksum_of` reads the sources or the package. `is_at_hand` says that the controller has a built package."""
    work = {server.name: Work() for server in servers}
    users: dict[str, list[tuple[Server, Release]]] = {}
    for server in servers:
        for declaration in server.declarations:
            try:
                release = _plan_vendor(server, declaration, work[server.name], checksum_of)
            except AscendError as refusal:
                work[server.name].refusals[declaration.vendor] = str(refusal)
                continue
            if release and declaration.source:
                users.setdefault(release.id, []).append((server, release))
    tasks = []
    for pairs in users.values():
        release = pairs[0][1]
        waiting = [work[server.name] for server, _release in pairs if release.id in work[server.name].lacking]
        if waiting and not is_at_hand(release):
            try:
                tasks.append(_task(release, [server for server, _release in pairs]))
            except AscendError as refusal:
                for one in waiting:
                    one.refusals[release.declaration.vendor] = str(refusal)
    return Plan(tasks, work)


def _plan_vendor(
    server: Server, declaration: Declaration, work: Work, checksum_of: Callable[[Declaration], str]
) -> Release | None:
    vendor = declaration.vendor
    if declaration.state == "absent":
        if vendor in server.present:
            work.absent.append(vendor)
        return None
    release = _release(server, declaration, checksum_of(declaration))
    desired = Record(
        release.version, VendorDirectory(server.operator_dir, vendor).operators(release.id), declaration.priority
    )
    installed = server.installed.get(vendor)
    if installed != desired or vendor in server.untidy:
        work.releases.append(release)
    if installed is None or installed.path != desired.path:
        work.lacking.append(release.id)
    return release


def _release(server: Server, declaration: Declaration, checksum: str) -> Release:
    if declaration.package:
        return Release(declaration, checksum[:16], checksum[:16], declaration.vendor)
    obstacle = server.why_no_kind()
    if obstacle:
        raise AscendError(obstacle)
    version = _digest(checksum, declaration.ops, declaration.sanitizer, declaration.keep_intermediates, server.coverage)
    release = _digest(declaration.vendor, version, *server.kind)
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", "-".join([declaration.vendor, *server.kind, release]))
    return Release(declaration, version, release, name, server.kind[1])


def _task(release: Release, servers: list[Server]) -> Task:
    declaration = release.declaration
    for server in servers:
        if server.built.get(declaration.vendor) == release.id:
            return Task(release, server.name, compiles=False)
    able = [server for server in servers if not server.why_no_builder(declaration)]
    if not able:
        kind = "{}, {}, CANN {}".format(*servers[0].kind)
        raise AscendError(f"No server of its kind ({kind}) can build it. {servers[0].why_no_builder(declaration)}")
    return Task(release, max(able, key=lambda server: server.jobs).name, compiles=True)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


_SANITIZER_SOCS = ("ascend310p", "ascend910b", "ascend910_93", "ascend950")


@dataclass(frozen=True)
class Server:
    """`toolchain` is as kernel_toolchain_info reports it. `installed` holds only packages whose files are whole.

    `present` names the vendors of which anything is left, `untidy` those with releases to remove, and `built` each
    vendor's last built release.
    """

    name: str
    declarations: Sequence[Declaration]
    toolchain: Mapping[str, Any]
    jobs: int
    coverage: bool
    operator_dir: str
    installed: Mapping[str, Record] = field(default_factory=dict)
    present: Collection[str] = ()
    untidy: Collection[str] = ()
    built: Mapping[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> tuple[str, str, str]:
        return self.toolchain["architecture"], self.toolchain["soc"], self.toolchain["cann_version"]

    def why_no_kind(self) -> str | None:
        unknown = self.toolchain["unknown"]
        if "soc" in unknown:
            return f"The chip is unknown: {unknown['soc']}. Check the driver, or declare a ready package."
        if "cann_version" in unknown:
            return f"CANN's version is unknown: {unknown['cann_version']}. Install CANN, or declare a ready package."
        return None

    def why_no_builder(self, declaration: Declaration) -> str | None:
        tools, soc = self.toolchain["tools"], self.toolchain["soc"]
        needed = {name: tools[name] for name in ("bisheng", "ld.lld", "make", "ar")}
        missing = [name for name, path in {**needed, "set_env.sh": self.toolchain["set_env"]}.items() if not path]
        if missing:
            return f"{self.name} lacks {', '.join(missing)}. Install the CANN toolkit, make and binutils there."
        if declaration.sanitizer and soc not in _SANITIZER_SOCS:
            return f"CANN has no sanitizer for {soc}. Remove sanitizer for these servers."
        if declaration.sanitizer and soc != "ascend950" and not self.toolchain["sanitizer_stubs"]:
            stubs = f"{self.toolchain['cann_home']}/{SANITIZER_STUBS}"
            return f"{self.name} has nothing in {stubs}. Install the whole CANN toolkit, or remove sanitizer."
        return None
