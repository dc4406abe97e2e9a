"""saturate_host: copies a plan onto the idle devices."""

from __future__ import annotations

from .graph import Problem, Share
from .layout import Layout


def saturate(problem: Problem, layout: Layout) -> list[Share]:
    busy = sorted({device for _nodes, devices in layout.shares() for device in devices})
    idle = sorted(set(range(len(problem.devices))).difference(busy), key=lambda n: (problem.devices[n].memory, n))
    copies: list[tuple[int, int]] = []
    while True:
        one_copy = []
        for original in busy:
            spare = next((n for n in idle if problem.devices[n].memory >= layout.used[original]), None)
            if spare is None:
                return [
                    (nodes, (*devices, *(copy for source, copy in copies if source in devices)))
                    for nodes, devices in layout.shares()
                ]
            idle.remove(spare)
            one_copy.append((original, spare))
        copies += one_copy
