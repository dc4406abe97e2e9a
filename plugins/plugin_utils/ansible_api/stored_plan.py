"""A plan as the tasks after planning read it: a summary, and for each server only its own work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.job_directories import JOB_FILES, TABLE_NAME
from ...module_utils.packing import pack
from ..cluster import Server
from ..findings import Finding
from ..plan.change_words import Change
from ..plan.changes import describe_networks
from ..plan.plan import JobPlan, Plan, PlannedFile
from ..plan.records import digests_after
from ..plan.results import JobResult, planned_results
from .action import Result, failure_of
from .play import Play
from .store import Key, Store


@dataclass(frozen=True)
class StoredFile:
    """A file of a job's directory. A checksum of None removes it.

    `replaces` and `own_directory` are as in DesiredFile. `is_edited` means that the existing file is not
    the one that the job's record lists.
    """

    job: str
    name: str
    checksum: str | None
    size: int
    owner: str | None
    group: str | None
    mode: str
    replaces: str | None = None
    own_directory: bool = True
    is_edited: bool = False

    def desired(self, path: str, on_server: bool) -> dict[str, Any]:
        """As the module _write_files takes it."""
        return {
            "path": path,
            "checksum": self.checksum,
            "owner": self.owner,
            "group": self.group,
            "mode": self.mode,
            "replaces": self.replaces,
            "own_directory": self.own_directory,
            "for_hccl": on_server and self.name == TABLE_NAME,
        }


@dataclass(frozen=True)
class ExpectedFiles:
    """What a job's directory on one server must hold after the run: a checksum for each file name."""

    job: str
    directory: str
    checksums: dict[str, str]


@dataclass(frozen=True)
class StoredJob:
    """Of its `members`, `hosts` are in this run. The servers in `to_verify` are read back.

    `to_write` holds the servers that change, each with the digests that its files then have.
    """

    name: str
    outcome: str
    notes: list[str]
    members: list[str]
    hosts: list[str]
    to_write: dict[str, dict[str, str]]
    to_verify: list[str]
    copies: list[StoredFile]


@dataclass(frozen=True)
class Summary:
    """`to_configure` holds, for each server whose settings are applied, which of "network" and "tuning"."""

    jobs: list[StoredJob]
    results: list[JobResult]
    findings: list[Finding]
    notes: list[str]
    to_configure: dict[str, list[str]]
    exports: list[StoredFile]
    boot_hosts: list[str]

    @property
    def steps(self) -> list[str]:
        """The task files of the role _common that have work on some server, in order."""
        steps = ["configure"] if self.to_configure else []
        if self.boot_hosts or any(job.to_write for job in self.jobs):
            steps.append("write")
        return steps


@dataclass(frozen=True)
class Configured:
    """How applying the settings went on one server. All fields go by "network" and "tuning"."""

    changed: list[str]
    failures: dict[str, str]
    changes: dict[str, list[Change]]


SUMMARY = Key[Summary]("summary")
# The arguments of the module that applies each of a server's settings.
SETTINGS = Key[dict[str, dict[str, Any]]]("settings")
_FILES = Key[list[StoredFile]]("files")
_BOOT = Key[dict[str, Any]]("boot")
_EXPECTED = Key[list[ExpectedFiles]]("expected")
_CONFIGURED = Key[dict[str, Configured]]("configured")
_BLOCKED = Key[list[str]]("blocked")


class StoredPlan(Store):
    def save(self, plan: Plan, servers: Mapping[str, Server]) -> Summary:
        files: dict[str, list[StoredFile]] = {}
        expected: dict[str, list[ExpectedFiles]] = {}
        jobs = [self._save_job(job, servers, files, expected) for job in plan.jobs]
        for host, own_files in files.items():
            self.put(_FILES, own_files, host)
        for host, own_expected in expected.items():
            self.put(_EXPECTED, own_expected, host)
        for host, launches in plan.boot.items():
            self.put(_BOOT, launches, host)

        settings: dict[str, dict[str, dict[str, Any]]] = {}
        for host, network in plan.networks.items():
            if network.pending:
                settings[host] = {"network": {"devices": network.devices, "force": network.force}}
        for host, state in plan.tuning.items():
            settings.setdefault(host, {})["tuning"] = {"state": state}
        for host, own_settings in settings.items():
            self.put(SETTINGS, own_settings, host)

        summary = Summary(
            jobs=jobs,
            results=planned_results(plan, servers),
            findings=plan.findings,
            notes=[*plan.notes, *describe_networks(plan.networks)],
            to_configure={host: list(own) for host, own in settings.items()},
            exports=[self._save_file("", file) for file in plan.exports],
            boot_hosts=list(plan.boot),
        )
        self.put(SUMMARY, summary)
        return summary

    def files_of(self, host: str, play: Play) -> list[StoredFile]:
        files = self.get_list(_FILES, host)
        blocked = self.blocked_jobs(play) if files else []
        return [file for file in files if file.job not in blocked]

    def boot_launches_of(self, host: str, play: Play) -> dict[str, Any]:
        launches = self.get(_BOOT, host) if self.has(_BOOT, host) else {}
        blocked = self.blocked_jobs(play) if launches else []
        return {job: launch for job, launch in launches.items() if job not in blocked}

    def expected_of(self, host: str, play: Play) -> list[ExpectedFiles]:
        expected = self.get_list(_EXPECTED, host)
        blocked = self.blocked_jobs(play) if expected else []
        return [one for one in expected if one.job not in blocked]

    def packed_content(self, checksum: str) -> str:
        return self.get(_content_key(checksum))

    def configured(self, play: Play) -> dict[str, Configured]:
        """Only for the tasks after the one that applies the settings."""

        def collect() -> dict[str, Configured]:
            planned = self.get(SUMMARY).to_configure
            results = play.results("_ascend_configured", planned)
            return {host: _configured(result, planned[host]) for host, result in results.items()}

        return self.once(_CONFIGURED, collect)

    def blocked_jobs(self, play: Play) -> list[str]:
        """The jobs that keep their old files, since the NPU network of one of their servers could not be set."""

        def find() -> list[str]:
            failed = {host for host, outcome in self.configured(play).items() if "network" in outcome.failures}
            return [job.name for job in self.get(SUMMARY).jobs if failed.intersection(job.members)]

        return self.once(_BLOCKED, find)

    def _save_job(
        self,
        job: JobPlan,
        servers: Mapping[str, Server],
        files: dict[str, list[StoredFile]],
        expected: dict[str, list[ExpectedFiles]],
    ) -> StoredJob:
        """Adds the job's share to each server's `files` and `expected`."""
        to_write = {}
        planned = {**job.files, **job.leaving}
        for host, own_files in planned.items():
            differing = self._differing_files(job.name, own_files, servers[host])
            if differing:
                to_write[host] = digests_after(job, own_files, servers[host])
                files.setdefault(host, []).extend(differing)
        # One server cannot differ from itself, and a job that is removed has nothing to read.
        to_verify = list(job.files) if to_write and job.job_files and len(job.files) > 1 else []
        for host in to_verify:
            checksums = {file.name: file.checksum for file in job.files[host] if file.checksum}
            directory = servers[host].directory_path(job.name)
            expected.setdefault(host, []).append(ExpectedFiles(job.name, directory, checksums))
        members = job.members if job.job_files else []
        copies = [self._save_file(job.name, file) for file in job.copies]
        return StoredJob(job.name, job.outcome, job.notes, members, list(planned), to_write, to_verify, copies)

    def _differing_files(self, job: str, files: list[PlannedFile], server: Server) -> list[StoredFile]:
        existing = server.deployment(job).files
        # The temporary files that a killed run left go first, to free their space.
        planned = {name: PlannedFile(name, None) for name in existing if name not in JOB_FILES}
        for file in files:
            planned[file.name] = file
        # A directory that is only empty for a moment must keep its owner and mode.
        ends_empty = not any(file.checksum for file in planned.values())
        differing = []
        for name, file in planned.items():
            if not file.is_like(existing.get(name)):
                replaces = existing[name].checksum if name in existing else ""
                stored = self._save_file(job, file)
                recorded = server.deployment(job).record.files.get(name)
                is_edited = bool(recorded and name in existing and recorded.sha256 != replaces)
                differing.append(replace(stored, replaces=replaces, own_directory=ends_empty, is_edited=is_edited))
        return differing

    def _save_file(self, job: str, file: PlannedFile) -> StoredFile:
        """Each content is stored once, however many servers get it."""
        if file.content is not None and file.checksum and not self.has(_content_key(file.checksum)):
            self.put(_content_key(file.checksum), pack(file.content))
        return StoredFile(job, file.name, file.checksum, len(file.content or b""), file.owner, file.group, file.mode)


def _content_key(checksum: str) -> Key[str]:
    return Key[str](f"content {checksum}")


def _configured(result: Result, planned: list[str]) -> Configured:
    if "failures" not in result:
        return Configured([], dict.fromkeys(planned, failure_of(result)), {})
    return Configured(result["changed_parts"], result["failures"], result["changes"])
