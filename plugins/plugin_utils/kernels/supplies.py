"""The controller's files, as the planner asks for them. Each is read once, however many servers want it."""

from __future__ import annotations

import os

from ...module_utils.errors import AscendError
from .declarations import Declaration
from .operator_store import OperatorStore, Outcome
from .planner import Plan, Release
from .shelf import Shelf
from .sources import Project, check_project, package_checksum, read_project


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
