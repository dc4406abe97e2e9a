"""Finds drift: job files, network settings and host tuning that differ from what bringup would set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..cluster import ExistingFile, Server
from ..findings import Finding, error, join_names, npus, warning
from ..plan.plan import JobPlan, Plan, PlannedFile

_FIX = "Run bringup."


def check_drift(plan: Plan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    for job in plan.jobs:
        yield from _file_drift(job, servers)
    yield from _network_drift(plan)
    for host in plan.tuning:
        yield from _tuning_drift(servers[host])


def _file_drift(job: JobPlan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    # A file that none of the job's servers has was never written, and that is not drift.
    written: set[str] = set()
    for host in job.files:
        written.update(servers[host].existing.get(job.name, {}))

    never_written = []
    drifted = []
    for host, files in job.files.items():
        existing = servers[host].existing.get(job.name, {})
        differences = []
        for file in files:
            if file.name not in written:
                never_written.append(file.name)
            elif not file.is_like(existing.get(file.name)):
                differences.append(f"{file.name} {_difference(file, existing.get(file.name))}")
        if differences:
            drifted.append(error("file-drift", f"{'; '.join(differences)}.", _FIX, job=job.name, host=host))

    if never_written:
        names = join_names(dict.fromkeys(never_written))
        yield warning("not-brought-up", f"No server has the job's {names} yet.", _FIX, job=job.name)
    yield from drifted


def _difference(desired: PlannedFile, existing: ExistingFile | None) -> str:
    if existing is None:
        return "is missing"
    if desired.content is None:
        return "is still there"
    if existing.checksum == desired.checksum:
        return "has another owner or mode"
    return "has other content"


def _network_drift(plan: Plan) -> Iterator[Finding]:
    for host, network in plan.networks.items():
        if not network.pending:
            continue
        settings: list[str] = []
        for npu_settings in network.pending.values():
            settings.extend(npu_settings)
        names = join_names(dict.fromkeys(settings))
        message = f"The {names} of {npus(network.pending)} is not as declared, on the NPU or in /etc/hccn.conf."
        device = min(network.pending) if len(network.pending) == 1 else None
        yield error("network-drift", message, _FIX, host=host, device=device)


def _tuning_drift(server: Server) -> Iterator[Finding]:
    if server.inspection.get("tuning_error"):
        yield error("tuning-drift", server.inspection["tuning_error"], "", host=server.name, is_unknown=True)
    elif server.inspection.get("tuning"):
        paths = [step["path"] for step in server.inspection["tuning"]]
        yield error("tuning-drift", f"Host tuning is not as declared: {join_names(paths, 4)}.", _FIX, host=server.name)
