"""Suggests an ascend_jobs for servers that cannot all be in one job."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ...module_utils.facts import ROCE_GENERATIONS
from ..findings import Finding, error
from .seats import Seat

_MIXED = ("mixed-generations", "mixed-pods", "no-npu-network", "no-npu", "unsupported-generation", "fewer-npus")


def suggest_jobs(seats: list[Seat], findings: list[Finding]) -> Iterator[Finding]:
    """One job for each kind of server. The example is one line, so that it survives Ansible's output."""
    if not seats or not any(finding.rule in _MIXED for finding in findings):
        return
    kinds: dict[tuple[object, ...], list[Seat]] = {}
    for seat in seats:
        on_its_own = None if seat.generation in ROCE_GENERATIONS else seat.name
        kind = (seat.generation, len(seat.devices), seat.facts.super_pod_id is None, on_its_own)
        kinds.setdefault(kind, []).append(seat)
    jobs = []
    for number, alike in enumerate(kinds.values(), 1):
        hosts = ", ".join(_quoted(seat.name) for seat in alike)
        jobs.append(f"job{number}_{alike[0].generation}: {{hosts: [{hosts}]}}")
    fix = f"Set, in the group's variables: ascend_jobs: {{{', '.join(jobs)}}}"
    yield error("mixed-hardware", "These servers cannot all be in one job.", fix)


def _quoted(name: str) -> str:
    return json.dumps(name) if "'" in name else f"'{name}'"
