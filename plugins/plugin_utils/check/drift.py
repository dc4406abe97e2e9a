"""Holds the servers against what bringup would write now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..findings import Finding, error, listed, npus, warning
from ..plan.plans import JobPlan, Plan, PlannedFile
from ..plan.server import HeldFile, Server

_FIX = "Run bringup."


def check_drift(plan: Plan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    for job in plan.jobs:
        yield from _files(job, servers)
    for host, network in plan.networks.items():
        if network.pending:
            names = listed(dict.fromkeys(name for due in network.pending.values() for name in due))
            message = f"The {names} of {npus(network.pending)} is not as declared, on the NPU or in /etc/hccn.conf."
            device = min(network.pending) if len(network.pending) == 1 else None
            yield error("network-drift", message, _FIX, host=host, device=device)
    for host in plan.tuning:
        inspection = servers[host].inspection
        if inspection.get("tuning_error"):
            yield error("tuning-drift", inspection["tuning_error"], "", host=host)
        elif inspection.get("tuning"):
            message = f"Host tuning is not as declared: {listed((step['path'] for step in inspection['tuning']), 4)}."
            yield error("tuning-drift", message, _FIX, host=host)


def _files(job: JobPlan, servers: Mapping[str, Server]) -> Iterator[Finding]:
    """A file that none of the job's servers has was never written, which is no drift."""
    written = {name for host in job.files for name in servers[host].held.get(job.name, {})}
    unwritten = dict.fromkeys(file.name for files in job.files.values() for file in files if file.name not in written)
    if unwritten:
        yield warning("not-brought-up", f"No server has the job's {listed(unwritten)} yet.", _FIX, job=job.name)
    for host, files in job.files.items():
        held = servers[host].held.get(job.name, {})
        faults = [
            f"{file.name} {_fault(file, held.get(file.name))}"
            for file in files
            if file.name in written and not file.is_like(held.get(file.name))
        ]
        if faults:
            yield error("file-drift", f"{'; '.join(faults)}.", _FIX, job=job.name, host=host)


def _fault(file: PlannedFile, held: HeldFile | None) -> str:
    if held is None or file.content is None:
        return "is still there" if held else "is missing"
    return "has another owner or mode" if held.checksum == file.checksum else "has other content"
