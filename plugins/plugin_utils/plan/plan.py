"""The parts of a bring-up. Each is named after the role that does it alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.packing import checksum
from ..cluster import ExistingFile, JobServer
from ..findings import Finding
from ..jobs.job import Job
from ..launch.environment import Placement
from ..network.planning import ServerNetwork

NETWORK = "npu_network"
TUNING = "host_tuning"
TABLE = "rank_table"
CPUS = "cpu_binding"
MEMORY = "memory_group"
LAUNCH = "launch"

FILE_PARTS = (TABLE, CPUS, MEMORY, LAUNCH)
PARTS = (NETWORK, TUNING, *FILE_PARTS)

# The outcomes of a job that gets no files. The report shows them as they are.
REFUSED = "refused"
ABSENT = "absent"
SKIPPED = "skipped, since none of its servers is within --limit"


@dataclass(frozen=True)
class PlannedFile:
    """A file in a job's directory. Content of None removes it."""

    name: str
    content: bytes | None
    owner: str | None = None
    group: str | None = None
    mode: str = "0640"
    checksum: str | None = None

    @classmethod
    def of(cls, name: str, content: bytes, mode: str = "0644") -> PlannedFile:
        return cls(name, content, mode=mode, checksum=checksum(content))

    def is_like(self, held: ExistingFile | None) -> bool:
        if held is None or self.content is None:
            return held is None and self.content is None
        same = (held.checksum, held.mode) == (self.checksum, int(self.mode, 8))
        return same and self.owner in held.owners and self.group in held.groups


@dataclass(frozen=True)
class JobPlan:
    """`files` is keyed by server, and `copies` go to the controller. A refused job has neither."""

    name: str
    outcome: str
    members: list[str]
    files: Mapping[str, list[PlannedFile]] = field(default_factory=dict)
    copies: list[PlannedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    job_files: JobFiles | None = None


@dataclass(frozen=True)
class Plan:
    """`tuning` holds each server's desired state. `exports` go to the controller's output directory itself.

    `declared` holds the jobs that claim NPUs, chosen or not.
    """

    jobs: list[JobPlan]
    findings: list[Finding]
    networks: Mapping[str, ServerNetwork] = field(default_factory=dict)
    tuning: Mapping[str, str] = field(default_factory=dict)
    exports: list[PlannedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    declared: list[Job] = field(default_factory=list)


@dataclass(frozen=True)
class JobFiles:
    """`files` is keyed by server and name. `copies` are the controller's. With a table, `job_servers` are in rank order."""

    job: Job
    job_servers: list[JobServer]
    table: dict[str, Any] | None
    findings: list[Finding]
    files: dict[str, dict[str, bytes]] = field(default_factory=dict)
    copies: dict[str, bytes] = field(default_factory=dict)
    places: list[Placement] = field(default_factory=list)

    def add(self, name: str, contents: Mapping[str, bytes]) -> None:
        for host, files in self.files.items():
            if host in contents:
                files[name] = contents[host]
