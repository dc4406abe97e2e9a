"""The playbook check's cost for each server, at 160 embedded A2 servers against 16."""

from __future__ import annotations

from collections.abc import Iterator

from .measuring import Result, medians, ratio
from .playbooks import cluster_of


def run() -> Iterator[Result]:
    yield ratio("check for each server, at 160 / at 16", _each(160), _each(16), 1.3)


def _each(count: int) -> float:
    with cluster_of([{"hardware": "a2", "count": count}], over_ssh=False) as bed:
        return medians({"check": lambda: bed.play("npuops.ascend.check")}, 1)["check"] / count
