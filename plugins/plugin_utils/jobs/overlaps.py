"""Finds jobs that claim one NPU. The declarations decide, so a dead server hides no overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from ..findings import Finding, error, npus
from .job import Job, Member


def check_overlaps(jobs: Iterable[Job]) -> Iterator[Finding]:
    """Each of the two jobs gets a finding."""
    claims: dict[str, list[tuple[Job, Member]]] = {}
    for job in jobs:
        for member in job.members if job.state == "present" else ():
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
