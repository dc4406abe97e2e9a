"""A job's last run: as each server has it, and the state of the whole job that follows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

FORMAT = 1

NEVER = "never"
RUNNING = "running"
READY = "ready"
DEGRADED = "degraded"
SUCCEEDED = "succeeded"
FAILED = "failed"
STOPPED = "stopped"
UNKNOWN = "unknown"


@dataclass(frozen=True)
class ServerRun:
    """A job's last run on one server. All servers of one start have the same `number`.

    `is_active` while any of its processes is left. `exit_status` and `ended_ago` are None if the runner did not see it
    end. `is_ready` is None without a health endpoint. `seconds` is how long it ran. `problem` says why
    its state is unknown.
    """

    number: int
    state: str
    is_active: bool = False
    exit_status: int | None = None
    seconds: float = 0
    ended_ago: float | None = None
    server_count: int = 1
    by_boot: bool = False
    url: str | None = None
    is_ready: bool | None = None
    log: str | None = None
    last_lines: Sequence[str] = ()
    problem: str = ""
    owner: str | None = None

    @property
    def progress(self) -> list[Any]:
        """What a start that waits for the job must learn of, when it changes."""
        return [self.number, self.state, self.is_ready]

    def began_with(self, other: ServerRun) -> bool:
        """Whether both can be of one start. Each server counts its own boots."""
        return self.by_boot == other.by_boot and (self.by_boot or self.number == other.number)


@dataclass(frozen=True)
class ServerRuns:
    """What one server said at the controller's `time`. If it could not be asked, `problem` says why."""

    runs: Mapping[str, ServerRun] = field(default_factory=dict)
    problem: str = ""
    time: float = 0

    @classmethod
    def from_answer(cls, answer: Mapping[str, Any], time: float = 0) -> ServerRuns:
        return cls({job: ServerRun(**run) for job, run in answer.items()}, time=time)


@dataclass(frozen=True)
class JobStatus:
    """`runs` holds the servers that have the job's last run, and `problems` those whose state is unknown."""

    name: str
    hosts: list[str]
    runs: Mapping[str, ServerRun]
    problems: Mapping[str, str]
    # A server has a run whose state cannot be read.
    may_run: bool = False

    @property
    def number(self) -> int | None:
        return max((run.number for run in self.runs.values()), default=None)

    @property
    def url(self) -> str | None:
        return next((run.url for run in self.runs.values() if run.url), None)

    @property
    def state(self) -> str:
        if not self.runs:
            return DEGRADED if self.may_run or (self.problems and len(self.problems) == len(self.hosts)) else NEVER
        server_count = max(run.server_count for run in self.runs.values())
        running = self.hosts_in(RUNNING)
        if running:
            # The servers of a training job end one after the other. A service needs them all.
            healthy = running if self.url else running + self.hosts_in(SUCCEEDED)
            first = self.runs[running[0]]
            if len(healthy) < server_count or not all(self.runs[host].began_with(first) for host in healthy):
                return DEGRADED
            answers = [run.is_ready for run in self.runs.values() if run.is_ready is not None]
            return READY if answers and all(answers) else RUNNING
        if self.hosts_in(FAILED):
            return FAILED
        if self.problems and len(self.runs) < server_count:
            return DEGRADED
        if self.hosts_in(STOPPED):
            return STOPPED
        return SUCCEEDED if len(self.runs) >= server_count else FAILED

    def state_on(self, host: str) -> str:
        if host in self.problems:
            return UNKNOWN
        return self.runs[host].state if host in self.runs else NEVER

    def hosts_in(self, state: str) -> list[str]:
        return [host for host in self.hosts if self.state_on(host) == state]

    def as_dict(self) -> dict[str, Any]:
        """The content of status.json, but for its time."""
        servers = []
        for host in self.hosts:
            run = self.runs.get(host)
            server = {"host": host, "state": self.state_on(host), "exit_status": run.exit_status if run else None}
            servers.append({**server, "log": run.log if run else None, "problem": self.problems.get(host)})
        head = {"format": FORMAT, "job": self.name, "state": self.state, "run": self.number, "url": self.url}
        return {**head, "servers": servers}


def job_status(name: str, members: Collection[str], servers: Mapping[str, ServerRuns]) -> JobStatus:
    """`members` are the job's declared servers. Any other counts if it runs the job, or was in its last run."""
    found = {host: server.runs[name] for host, server in servers.items() if name in server.runs}
    unreadable = {host: run for host, run in found.items() if run.problem and (run.is_active or host in members)}
    found = {host: run for host, run in found.items() if not run.problem}
    candidates = [run for host, run in found.items() if host in members or run.is_active] or list(found.values())
    runs = {}
    if candidates:
        last = max(candidates, key=lambda run: run.number)
        for host, run in found.items():
            # Each server counts its own boots.
            if run.is_active or (host in members and (run.number == last.number or last.by_boot)):
                runs[host] = run
        # A server that was away while others took its place may have the same number from a run of its own.
        if len(runs) < last.server_count:
            runs.update({host: run for host, run in found.items() if run.number == last.number})
    hosts = dict.fromkeys([*members, *runs, *unreadable])
    if not members and any(len(runs) < run.server_count for run in runs.values()):
        # Any server that does not answer may be one of the missing.
        hosts.update(dict.fromkeys(host for host, server in servers.items() if server.problem))
    problems = {host: servers[host].problem for host in hosts if servers[host].problem}
    problems.update({host: run.problem for host, run in unreadable.items()})
    return JobStatus(name, list(hosts), runs, problems, may_run=any(run.is_active for run in unreadable.values()))


def status_table(jobs: Sequence[JobStatus]) -> list[str]:
    """The lines of a table. A job has one row for each group of servers that are in the same state."""
    rows = [("JOB", "STATE", "RUN", "SERVERS", "DETAILS")]
    for job in jobs:
        groups: dict[str, list[str]] = {}
        for host in job.hosts:
            groups.setdefault(_describe_server(job, host), []).append(host)
        head = (job.name, job.state, str(job.number or "-"))
        for details, hosts in groups.items() or [("", [])]:
            names = ",".join(hosts[:4]) + (f" +{len(hosts) - 4}" if len(hosts) > 4 else "")
            rows.append((*head, names, details))
            head = ("", "", "")
        if job.state == READY:
            rows.append((*head, "", job.url or ""))
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe_end(run: ServerRun) -> str:
    if run.exit_status is None:
        return "no exit status: the server restarted, or the runner was killed"
    return f"exit status {run.exit_status}"


def _describe_server(job: JobStatus, host: str) -> str:
    state = job.state_on(host)
    if state == FAILED:
        return f"failed, {describe_end(job.runs[host])}"
    return {NEVER: "not started", UNKNOWN: "unknown, no answer"}.get(state, state)
