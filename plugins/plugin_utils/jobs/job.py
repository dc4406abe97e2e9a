"""A job as the operator declared it, with its defaults filled in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..findings import Finding

DEFAULT_JOB = "default"


@dataclass(frozen=True)
class Member:
    """One server of a job. `devices` is None for all of its NPUs, and `owner` for the login user."""

    host: str
    devices: tuple[int, ...] | None = None
    owner: str | None = None
    group: str | None = None
    env: tuple[tuple[Any, Any], ...] | None = None


@dataclass(frozen=True)
class Job:
    """`members` are in the declared order. `logical_super_pods` pairs a pod's name with its servers."""

    name: str
    members: tuple[Member, ...]
    state: str = "present"
    names_hosts: bool = True
    framework: str = "torch"
    mode: str = "0640"
    table_version: str = "auto"
    device_addresses: str = "auto"
    device_port: int | None = None
    host_port: int | None = None
    backup_addresses: bool = False
    allow_uneven: bool = False
    cpu_binding: bool = True
    memory_pools: Any = None
    model: Any = None
    numa_config: bool = False
    logical_super_pods: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def hosts(self) -> list[str]:
        return [member.host for member in self.members]


@dataclass(frozen=True)
class Declared:
    """`faulty` holds, by name, the jobs that could not be read. `implicit` means that ascend_jobs is not set."""

    jobs: list[Job]
    faulty: dict[str, list[Finding]]
    implicit: bool
    outlines: list[Job]

    @property
    def claims(self) -> list[Job]:
        """The jobs that hold NPUs. A faulty one still does, as far as its `outlines` entry tells."""
        return [job for job in (*self.jobs, *self.outlines) if job.state == "present"]

    @property
    def names(self) -> list[str]:
        return [*(job.name for job in self.jobs), *self.faulty]
