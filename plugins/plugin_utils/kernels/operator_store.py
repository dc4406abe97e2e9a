"""Hands the plan, the packed sources and the builds' outcomes from task to task."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from ..controller.plan_store import Store
from .declarations import Declaration
from .planner import Plan, Release, Task, Work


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
        return str(self.folder / f"{release.version}.tar.gz")

    def record(self, release: Release, outcome: Outcome) -> None:
        self.put(release.id, asdict(outcome))

    def outcome(self, release: Release) -> Outcome:
        return Outcome(**self.get(release.id))


def _release(values: dict[str, Any]) -> Release:
    return Release(**{**values, "declaration": declaration_from(values["declaration"])})


def declaration_from(values: dict[str, Any]) -> Declaration:
    return Declaration(**{**values, "ops": tuple(values["ops"])})
