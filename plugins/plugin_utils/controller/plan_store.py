"""Hands a plan from the task that makes it to the tasks that apply it.

It lies in Ansible's local temporary folder, which goes when the run ends, and only its path is registered:
a registered table would be copied into every host's variables.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils.packing import checksum, pack
from ..findings import Finding
from ..plan.planner import Plan, PlannedFile
from ..plan.server import Server


@dataclass(frozen=True)
class StoredFile:
    """A file of a job's folder. A checksum of None removes it; `held` means that the server has this content."""

    job: str
    name: str
    checksum: str | None
    size: int
    owner: str | None
    group: str | None
    mode: str | None
    held: bool

    def wanted(self, path: str) -> dict[str, Any]:
        """As the module _files takes it."""
        attributes = {"owner": self.owner, "group": self.group, "mode": self.mode}
        return {"path": path, "checksum": self.checksum, **attributes, "own_folder": True}


@dataclass(frozen=True)
class StoredJob:
    name: str
    outcome: str
    notes: list[str]
    hosts: list[str]
    copies: list[StoredFile]


class PlanStore:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    @classmethod
    def save(cls, plan: Plan, servers: Mapping[str, Server]) -> PlanStore:
        store = cls(tempfile.mkdtemp(prefix="npuops-plan-", dir=constants.DEFAULT_LOCAL_TMP))
        checksums: dict[bytes | None, str | None] = {None: None}

        def stored(job: str, file: PlannedFile, server: Server | None = None) -> StoredFile:
            if file.content is not None and file.content not in checksums:
                checksums[file.content] = checksum(file.content)
                (store.folder / checksum(file.content)).write_text(pack(file.content))
            digest, table = checksums[file.content], server.held.get(job) if server else None
            held = table is not None and table.checksum == digest
            return StoredFile(job, file.name, digest, len(file.content or b""), file.owner, file.group, file.mode, held)

        by_host: dict[str, list[StoredFile]] = {}
        jobs = []
        for job in plan.jobs:
            for host, files in job.files.items():
                by_host.setdefault(host, []).extend(stored(job.name, file, servers[host]) for file in files)
            copies = [stored(job.name, file) for file in job.copies]
            jobs.append(StoredJob(job.name, job.outcome, job.notes, list(job.files), copies))
        for host, stored_files in by_host.items():
            store._manifest(host).write_text(json.dumps(list(map(asdict, stored_files))))
        summary = {"jobs": list(map(asdict, jobs)), "findings": [finding.as_dict() for finding in plan.findings]}
        (store.folder / "summary.json").write_text(json.dumps(summary))
        return store

    def files_of(self, host: str) -> list[StoredFile]:
        manifest = self._manifest(host)
        return [StoredFile(**file) for file in json.loads(manifest.read_text())] if manifest.exists() else []

    def packed(self, digest: str) -> str:
        return (self.folder / digest).read_text()

    def summary(self) -> tuple[list[StoredJob], list[Finding]]:
        summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_text())
        jobs = [StoredJob(**{**job, "copies": [StoredFile(**one) for one in job["copies"]]}) for job in summary["jobs"]]
        return jobs, [Finding(**finding) for finding in summary["findings"]]

    def _manifest(self, host: str) -> Path:
        # A host's name may hold anything.
        return self.folder / f"host-{checksum(host.encode('utf-8', 'surrogateescape'))}.json"
