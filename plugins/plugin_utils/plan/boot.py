"""Plans the systemd units of the jobs that have on_boot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..cluster import Server
from ..findings import Finding, error
from ..jobs.job import Job
from .launches import Launch, boot_launches
from .plan import ABSENT, REFUSED, Plan
from .starting import can_be_started


def plan_boot(plan: Plan, servers: Mapping[str, Server]) -> None:
    """Adds to the plan the units that differ from it."""
    desired: dict[str, dict[str, Launch | None]] = {name: {} for name in servers}
    taken = set()
    for job in plan.jobs:
        if job.outcome == ABSENT:
            for host in job.members:
                desired[host][job.name] = None
        for host in job.leaving:
            desired[host][job.name] = None
        if job.outcome == REFUSED or not job.job_files or not job.job_files.places:
            continue
        launches = boot_launches(job.job_files, servers) if job.job_files.job.on_boot else {}
        for host, server in servers.items():
            if host in launches or job.name in server.boot_launches:
                desired[host][job.name] = launches.get(host)
        for job_server in job.job_files.job_servers:
            for other, deployment in servers[job_server.name].deployed.items():
                if not deployment.devices.isdisjoint(job_server.devices):
                    taken.add(other)

    # A job that is no longer declared must not come back at boot, on NPUs that another job has now.
    taken.difference_update((job.name for job in plan.jobs), (job.name for job in plan.declared))
    displaced = set()
    for host, server in servers.items():
        displaced.update(taken.intersection(server.boot_launches))
        desired[host].update(dict.fromkeys(taken))
        if server.in_maintenance:
            # It boots many times during its repair.
            desired[host] = dict.fromkeys(server.boot_launches)
        for name, launch in desired[host].items():
            if launch != server.boot_launches.get(name):
                plan.boot.setdefault(host, {})[name] = launch
    plan.notes.extend(f"{name}: no longer starts at boot, since another job has its NPUs" for name in sorted(displaced))


def check_on_boot(job: Job) -> Iterator[Finding]:
    if job.on_boot and not can_be_started(job):
        yield error("no-command", "The job has on_boot, but no command.", "Set its command.")
