"""What one server has said for a diagnosis."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.health import NpuHealth
from ..check.disk_rules import Directory, check_disks
from ..cluster import Server
from ..findings import Finding

# Neither the kernel's log nor an NPU has an exact clock.
_SLACK_S = 30


@dataclass(frozen=True)
class JobLogs:
    """`scan` is the scanner's answer. It covers `read` files; `older` ones are of earlier runs, `other` ones no logs.

    The run's failure lies within the `seconds` before it ended, which was `ended_ago` seconds before the answer.
    `instances` is as in JobShape.
    """

    scan: Mapping[str, Any]
    read: int
    older: int
    other: int
    problems: Sequence[str]
    ended_ago: float
    seconds: float
    instances: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_unread(self) -> bool:
        return bool(self.problems) and not self.read

    def covers(self, seconds_ago: float) -> bool:
        return -_SLACK_S <= seconds_ago - self.ended_ago <= self.seconds + _SLACK_S


@dataclass(frozen=True)
class ServerEvidence:
    """`logs` is by job, and `health` by physical id. `problems` say what of the live state is unknown.

    `memory_kills` pairs how many seconds ago the kernel killed a process with its line about that.
    `read_at` is when the server read its runs, by the clock of the controller.
    `watched` has, for each job that runs there, the answer of live_ranks.py, and `disks` are the full ones.
    The logs' lines are as the job wrote them. `secrets` has the names and values of those that are deployed there.
    """

    server: Server
    logs: Mapping[str, JobLogs] = field(default_factory=dict)
    health: Mapping[int, NpuHealth] = field(default_factory=dict)
    memory_kills: Sequence[tuple[float, str]] = ()
    problems: Sequence[str] = ()
    is_unreachable: bool = False
    read_at: float = 0
    secrets: Sequence[tuple[str, str]] = field(default=(), repr=False)
    watched: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    disks: Sequence[Finding] = ()

    def job_npus(self, job: str) -> list[int]:
        """Physical ids, in the order of the local ranks. For a job that was never brought up, all of the server's."""
        present = [device.physical_id for device in self.server.facts.devices] if self.server.facts else []
        return sorted(self.server.deployment(job).devices or (npu for npu in present if npu is not None))


def read_evidence(server: Server, answer: Mapping[str, Any], directories: Sequence[Directory]) -> ServerEvidence:
    """From what module_utils/failure_evidence.py returns."""
    logs = {}
    for job, own in answer["logs"].items():
        logs[job] = JobLogs(**{key: value for key, value in own.items() if key != "bundle"})
    health = {int(npu): NpuHealth.from_plain(one) for npu, one in answer["state"].get("health", {}).items()}
    read_at = time.time() - answer["state_age"]
    secrets = [(name, value) for name, value in answer["secrets"]]
    kills, problems = answer["memory_kills"], answer["problems"]
    disks = list(check_disks(server.name, directories, answer["disks"]))
    return ServerEvidence(server, logs, health, kills, problems, False, read_at, secrets, answer["watched"], disks)
