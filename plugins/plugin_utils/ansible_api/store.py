"""Hands a plan from the task that makes it to the tasks that apply it.

It lies in Ansible's local temporary directory, which goes when the run ends, and only its path is registered:
a registered table would be copied into every host's variables.
"""

from __future__ import annotations

import fcntl
import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.playbook.handler import Handler

from ...module_utils.job_directories import JOB_FILES, TABLE_NAME
from ...module_utils.packing import checksum, pack
from ..cluster import Server
from ..findings import Finding, RefusedError
from ..plan.changes import describe_networks
from ..plan.plan import JobPlan, Plan, PlannedFile


@dataclass(frozen=True)
class StoredFile:
    """A file of a job's directory. A checksum of None removes it. The last two are as in delivery.DesiredFile."""

    job: str
    name: str
    checksum: str | None
    size: int
    owner: str | None
    group: str | None
    mode: str
    replaces: str | None = None
    own_directory: bool = True

    def desired(self, path: str, on_server: bool) -> dict[str, Any]:
        """As the module _files takes it."""
        attributes = {"owner": self.owner, "group": self.group, "mode": self.mode, "replaces": self.replaces}
        for_hccl = on_server and self.name == TABLE_NAME
        return {
            "path": path,
            "checksum": self.checksum,
            **attributes,
            "own_directory": self.own_directory,
            "for_hccl": for_hccl,
        }


@dataclass(frozen=True)
class Expected:
    """What a job's directory on one server must hold after the run, by file name."""

    job: str
    directory: str
    checksums: dict[str, str]


@dataclass(frozen=True)
class StoredJob:
    """`hosts` hold the job's files, those in `due` must change for that, and those in `read_back` are then read."""

    name: str
    outcome: str
    notes: list[str]
    members: list[str]
    hosts: list[str]
    due: list[str]
    read_back: list[str]
    copies: list[StoredFile]


@dataclass(frozen=True)
class Summary:
    """`configured` names the servers whose network or tuning is applied."""

    jobs: list[StoredJob]
    findings: list[Finding]
    notes: list[str]
    configured: list[str]
    exports: list[StoredFile]


class Store:
    """Values for the whole run, and for each host."""

    def __init__(self, directory: str | None = None) -> None:
        self.directory = Path(directory or tempfile.mkdtemp(prefix="npuops-", dir=constants.DEFAULT_LOCAL_TMP))

    def put(self, key: str, value: Any, host: str = "") -> None:
        self._path(key, host).write_text(json.dumps(value))

    def get(self, key: str, host: str = "") -> Any:
        path = self._path(key, host)
        return json.loads(path.read_text()) if path.exists() else None

    def _path(self, key: str, host: str) -> Path:
        # A host's name may hold anything.
        return self.directory / f"{key}-{checksum(host.encode('utf-8', 'surrogateescape'))}.json"


class PlanStore(Store):
    def save(self, plan: Plan, servers: Mapping[str, Server]) -> Summary:
        files: dict[str, list[StoredFile]] = {}
        expected: dict[str, list[Expected]] = {}
        jobs = []
        for job in plan.jobs:
            due = {host: own for host in job.files if (own := self._differing(job, servers[host]))}
            # One server cannot differ from itself, and a job that is removed has nothing to read.
            read_back = list(job.files) if due and job.job_files and len(job.files) > 1 else []
            for host, own in due.items():
                files.setdefault(host, []).extend(own)
            for host in read_back:
                checksums = {file.name: file.checksum for file in job.files[host] if file.checksum}
                expected.setdefault(host, []).append(
                    Expected(job.name, servers[host].directory_path(job.name), checksums)
                )
            members = [member.host for member in job.job_files.job.members] if job.job_files else []
            copies = [self._store(job.name, file) for file in job.copies]
            hosts = list(job.files)
            jobs.append(StoredJob(job.name, job.outcome, job.notes, members, hosts, list(due), read_back, copies))
        for key, by_host in (("files", files), ("expected", expected)):
            for host, stored in by_host.items():
                self.put(key, list(map(vars, stored)), host)
        networks = {host: network for host, network in plan.networks.items() if network.pending}
        for host in {*networks, *plan.tuning}:
            network = {"devices": networks[host].devices, "force": networks[host].force} if host in networks else None
            self.put("settings", {"network": network, "tuning": plan.tuning.get(host)}, host)
        exports = [self._store("", file) for file in plan.exports]
        summary = Summary(
            jobs,
            plan.findings,
            [*plan.notes, *describe_networks(plan.networks)],
            [*{**networks, **plan.tuning}],
            exports,
        )
        self.put("summary", asdict(summary))
        return summary

    def files_of(self, host: str) -> list[StoredFile]:
        return [StoredFile(**file) for file in self._not_withheld("files", host)]

    def expected_of(self, host: str) -> list[Expected]:
        return [Expected(**one) for one in self._not_withheld("expected", host)]

    def packed(self, digest: str) -> str:
        return (self.directory / digest).read_text()

    def summary(self) -> Summary:
        stored = self.get("summary")
        jobs = [StoredJob(**{**job, "copies": [StoredFile(**one) for one in job["copies"]]}) for job in stored["jobs"]]
        findings, exports = (
            [Finding(**one) for one in stored["findings"]],
            [StoredFile(**one) for one in stored["exports"]],
        )
        return Summary(**{**stored, "jobs": jobs, "findings": findings, "exports": exports})

    def _not_withheld(self, key: str, host: str) -> list[dict[str, Any]]:
        withheld = self.get("withheld") or ()
        return [one for one in self.get(key, host) or () if one["job"] not in withheld]

    def _differing(self, job: JobPlan, server: Server) -> list[StoredFile]:
        """First, to free their space, the temporary files that a killed run left."""
        held = server.existing.get(job.name, {})
        planned = {name: PlannedFile(name, None) for name in held if name not in JOB_FILES}
        planned.update((file.name, file) for file in job.files[server.name])
        # A directory that is only empty for a moment must keep its owner and mode.
        emptied = not any(file.checksum for file in planned.values())
        return [
            replace(
                self._store(job.name, file), replaces=held[name].checksum if name in held else "", own_directory=emptied
            )
            for name, file in planned.items()
            if not file.is_like(held.get(name))
        ]

    def _store(self, job: str, file: PlannedFile) -> StoredFile:
        if file.content is not None and file.checksum and not (self.directory / file.checksum).exists():
            (self.directory / file.checksum).write_text(pack(file.content))
        return StoredFile(job, file.name, file.checksum, len(file.content or b""), file.owner, file.group, file.mode)


def once_for_task(task: Any, task_vars: Mapping[str, Any], inputs: Any, work: Callable[[], Any]) -> Any:
    """The first host with these inputs does the work, whose result must be JSON, and the others read it."""
    # These run again as the same task, perhaps on newer facts.
    if isinstance(task, Handler) or task.until or task.retries != task.fattributes["retries"].default:
        return work()
    key = repr((task._uuid, task_vars["ansible_play_batch"], inputs))
    path = Path(constants.DEFAULT_LOCAL_TMP, f"npuops-once-{checksum(key.encode('utf-8', 'backslashreplace'))}")
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(_outcome(work)))
            path.with_suffix(".part").rename(path)
    outcome = json.loads(path.read_text())
    if "value" not in outcome:
        raise RefusedError(outcome["headline"], [Finding(**one) for one in outcome["findings"]])
    return outcome["value"]


def _outcome(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": work()}
    except RefusedError as refusal:
        return {"headline": str(refusal).splitlines()[0], "findings": list(map(vars, refusal.findings))}
