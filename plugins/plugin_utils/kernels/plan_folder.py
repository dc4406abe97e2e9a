"""Hands the plan, the packed sources and the builds' outcomes from task to task, in Ansible's temporary folder."""

from __future__ import annotations

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils.packing import checksum
from .declarations import Declaration
from .planner import Plan, Release, Task, Work


@dataclass(frozen=True)
class Outcome:
    """A package on the controller, or why there is none. In check mode a build leaves neither."""

    path: str | None = None
    checksum: str | None = None
    error: str | None = None


class PlanFolder:
    def __init__(self, path: str | None = None) -> None:
        self.path = Path(path or tempfile.mkdtemp(prefix="npuops-operators-", dir=constants.DEFAULT_LOCAL_TMP))

    def save(self, plan: Plan) -> None:
        self._write("tasks", list(map(asdict, plan.tasks)))
        for host, work in plan.work.items():
            self._write(_host_key(host), asdict(work))

    def tasks(self) -> list[Task]:
        return [Task(**{**task, "release": _release(task["release"])}) for task in self._read("tasks")]

    def work_of(self, host: str) -> Work:
        work = self._read(_host_key(host))
        return Work(**{**work, "releases": list(map(_release, work["releases"]))})

    def sources(self, release: Release) -> str:
        return str(self.path / f"{release.version}.tar.gz")

    def record(self, release: Release, outcome: Outcome) -> None:
        self._write(release.id, asdict(outcome))

    def outcome(self, release: Release) -> Outcome:
        return Outcome(**self._read(release.id))

    def _write(self, name: str, value: Any) -> None:
        (self.path / f"{name}.json").write_text(json.dumps(value))

    def _read(self, name: str) -> Any:
        return json.loads((self.path / f"{name}.json").read_text())


def _host_key(host: str) -> str:
    return checksum(host.encode("utf-8", "surrogateescape"))


def _release(values: dict[str, Any]) -> Release:
    return Release(**{**values, "declaration": declaration_from(values["declaration"])})


def declaration_from(values: dict[str, Any]) -> Declaration:
    return Declaration(**{**values, "ops": tuple(values["ops"])})
