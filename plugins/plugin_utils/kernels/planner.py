"""Decides which packages are built where, and what each server installs or removes."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...module_utils.errors import AscendError
from ...module_utils.kernels.records import Record
from ...module_utils.kernels.vendor_directory import VendorFolder
from .builders import Server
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
    wanted = Record(
        release.version, VendorFolder(server.operator_dir, vendor).operators(release.id), declaration.priority
    )
    installed = server.installed.get(vendor)
    if installed != wanted or vendor in server.untidy:
        work.releases.append(release)
    if installed is None or installed.path != wanted.path:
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
