"""Finds jobs that claim one NPU or port. The declarations decide, so a dead server hides no overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from ..findings import Finding, error, npus, warning
from ..rank_table.values import repeats
from .job import Job, Member


def check_overlaps(jobs: Iterable[Job]) -> Iterator[Finding]:
    """Each of the two jobs gets a finding."""
    claims: dict[str, list[tuple[Job, Member]]] = {}
    for job in jobs:
        for member in job.members:
            claims.setdefault(member.host, []).append((job, member))
    for host, claimed in claims.items():
        for (job, one), (rival, other) in permutations(claimed, 2):
            named = [set(member.devices) for member in (one, other) if member.devices is not None]
            shared = sorted(set.intersection(*named)) if named else []
            if shared or not named:
                message = f"Job {rival.name} also claims {npus(shared) if shared else 'every NPU'}."
                fix = "Give the two jobs different hosts or devices."
                device = shared[0] if len(shared) == 1 else None
                yield error("npu-claimed-twice", message, fix, job=job.name, host=host, device=device)


def check_host_ports(jobs: list[Job]) -> Iterator[Finding]:
    claims = [
        (member.host, job.host_port + npu, job.name)
        for job in jobs
        if job.host_port
        for member in job.members
        for npu in member.devices or ()
    ]
    clashes = {(host, job, rival): port for (host, port, job), (*_, rival) in repeats(claims, lambda claim: claim[:2])}
    for (host, job, rival), port in clashes.items():
        message = f"Job {rival} uses host port {port} here too."
        yield warning("duplicate-host-port", message, "Give both jobs the same host_port.", job=job, host=host)
