"""What the actions that build and install operators share: their store, and sending files."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..operators.declarations import Declaration
from ..operators.package_cache import Shelf
from ..operators.planner import Plan, Release, Task, Work
from ..operators.sources import Project, check_project, package_checksum, read_project
from ..options import plain
from .action import Action, Result
from .play import failure_of
from .store import Store


class SendingAction(Action):
    def remote_directory(self) -> str:
        """The login user's temporary directory on the server, which goes when the task ends."""
        return str(plain(self._connection._shell.tmpdir or self._make_tmp_path()))

    def send(self, local: str, name: str) -> str:
        directory = self.remote_directory()
        remote = str(plain(self._connection._shell.join_path(directory, name)))
        self._transfer_file(local, remote)
        self._fixup_perms2((directory, remote), execute=False)
        return remote


def message_of(result: Result) -> str:
    """Our own refusals keep their lines; a module that crashed is summed up."""
    return failure_of(result) if "module_stderr" in result else str(plain(result.get("msg")))


@dataclass(frozen=True)
class Outcome:
    """A package on the controller, or why there is none. In check mode a build leaves neither."""

    path: str | None = None
    checksum: str | None = None
    error: str | None = None


class OperatorStore(Store):
    def save(self, plan: Plan) -> None:
        self.put("tasks", list(map(asdict, plan.tasks)))
        for host, work in plan.work.items():
            self.put("work", asdict(work), host)

    def tasks(self) -> list[Task]:
        return [Task(**{**task, "release": _release(task["release"])}) for task in self.get("tasks")]

    def work_of(self, host: str) -> Work:
        work = self.get("work", host)
        return Work(**{**work, "releases": list(map(_release, work["releases"]))})

    def sources(self, release: Release) -> str:
        return str(self.directory / f"{release.version}.tar.gz")

    def record(self, release: Release, outcome: Outcome) -> None:
        self.put(release.id, asdict(outcome))

    def outcome(self, release: Release) -> Outcome:
        return Outcome(**self.get(release.id))


def _release(values: dict[str, Any]) -> Release:
    return Release(**{**values, "declaration": declaration_from(values["declaration"])})


def declaration_from(values: dict[str, Any]) -> Declaration:
    return Declaration(**{**values, "ops": tuple(values["ops"])})


class Supplies:
    def __init__(self, output_dir: str, store: OperatorStore) -> None:
        self._output_dir = output_dir
        self._store = store
        self._projects: dict[str, Project] = {}
        self._checksums: dict[Declaration, str | AscendError] = {}

    def checksum_of(self, declaration: Declaration) -> str:
        if declaration not in self._checksums:
            try:
                self._checksums[declaration] = self._read(declaration)
            except AscendError as refusal:
                self._checksums[declaration] = refusal
            except OSError as error:
                self._checksums[declaration] = AscendError(controller_refusal(error))
        known = self._checksums[declaration]
        if isinstance(known, AscendError):
            raise AscendError(str(known))
        return known

    def is_at_hand(self, release: Release) -> bool:
        found = Shelf(self._output_dir).find(release.name)
        if found:
            self._store.record(release, Outcome(*found))
        return found is not None

    def lay_out(self, plan: Plan, check_mode: bool) -> None:
        """Leaves in the store all that the later tasks send."""
        ready = {one.id: one for work in plan.work.values() for one in work.releases if one.declaration.package}
        for release in ready.values():
            self._store.record(release, Outcome(release.declaration.package, self.checksum_of(release.declaration)))
        for task in plan.tasks:
            # The builder puts the true outcome in its place, if it lives.
            self._store.record(task.release, Outcome(error="The server was lost before it had handed over a package."))
            archive = self._store.sources(task.release)
            if task.compiles and not check_mode and not os.path.exists(archive):
                self._projects[task.release.declaration.source or ""].pack(archive)
        self._store.save(plan)

    def _read(self, declaration: Declaration) -> str:
        source = declaration.source
        if source is None:
            return package_checksum(declaration.package or "")
        if source not in self._projects:
            self._projects[source] = read_project(source, self._output_dir)
        check_project(declaration, source)
        return self._projects[source].checksum


def controller_refusal(error: OSError) -> str:
    return f"On the controller, {error.filename} cannot be used: {error.strerror}. Put that right, and run again."
