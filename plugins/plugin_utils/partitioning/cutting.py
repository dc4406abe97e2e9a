"""Cuts a topological order into one run a device, by dynamic programming."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from .graph import Problem, Share
from .runs import Runs


@dataclass(frozen=True)
class Cut:
    """Run N lies between bounds N and N + 1, on device N. `seconds` is the slowest stage, or the sum of the runs."""

    seconds: float
    bounds: tuple[int, ...]
    devices: tuple[int, ...]

    def shares(self, runs: Runs) -> list[Share]:
        spans = zip(self.bounds, self.bounds[1:], self.devices)
        return [(tuple(sorted(runs.order[first:end])), (device,)) for first, end, device in spans]


def best_cut(
    problem: Problem, runs: Runs, devices: Sequence[int], as_stages: bool, places: int, most_s: float = inf
) -> Cut | None:
    """A long order is first cut at only `places` places, and then at every finer step around the cuts chosen."""
    size = len(runs.order)
    places = max(places, 4 * len(devices))
    points = sorted({0, size, *runs.cuts(0, size, places), *_fullest(problem, runs, devices)})
    best = _solve(problem, runs, points, devices, as_stages, most_s)
    for _round in range(2):
        if best is None or len(points) > size or len(best.bounds) == 2:
            break
        each = max(places // len(best.bounds), 6)
        finer = set(best.bounds)
        for n in map(points.index, best.bounds[1:-1]):
            finer.update(runs.cuts(points[max(n - 2, 0)], points[min(n + 2, len(points) - 1)], each))
        if finer.issubset(points):
            break
        points = sorted(finer)
        best = _solve(problem, runs, points, devices, as_stages, best.seconds if as_stages else inf) or best
    return best


def device_orders(problem: Problem, most: int) -> list[tuple[int, ...]]:
    """The `most` largest devices: as listed, largest first and smallest first, where these differ."""
    memory = [device.memory for device in problem.devices]
    largest = sorted(range(len(memory)), key=lambda n: -memory[n])[:most]
    lines = (sorted(largest), largest, largest[::-1])
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for line in lines:
        distinct.setdefault(tuple(memory[n] for n in line), tuple(line))
    return list(distinct.values())


def _fullest(problem: Problem, runs: Runs, devices: Sequence[int]) -> list[int]:
    """The cuts that fill each device in turn. Where memory is tight, few others fit."""
    cuts, size = [0], len(runs.order)
    for device in devices:
        fitting = runs.prices(cuts[-1], range(cuts[-1] + 1, size + 1), False, inf, problem.devices[device].memory)
        cuts.append(max((end for end, _bytes, _seconds in fitting), default=cuts[-1]))
    return cuts


def _solve(
    problem: Problem, runs: Runs, points: list[int], devices: Sequence[int], as_stages: bool, most_s: float
) -> Cut | None:
    largest = max(problem.devices[device].memory for device in devices)
    priced: dict[int, list[tuple[int, int, float]]] = {}
    index = {point: n for n, point in enumerate(points)}
    best = {0: 0.0}
    steps: list[dict[int, int]] = []
    improved, tried = [0], 0
    for device in devices:
        room = problem.devices[device].memory
        reached, came_from = dict(best), {}
        # A start that has not improved gives nothing new, unless this device holds more than the last.
        for first in sorted(best if room > tried else improved):
            if first not in priced:
                priced[first] = list(runs.prices(first, points[index[first] + 1 :], as_stages, most_s, largest))
            before = best[first]
            for end, memory, seconds in priced[first]:
                if memory > room:
                    break
                total = (seconds if seconds > before else before) if as_stages else before + seconds
                if total < reached.get(end, inf):
                    reached[end], came_from[end] = total, first
        best, improved, tried = reached, list(came_from), room
        steps.append(came_from)
    if points[-1] not in best:
        return None
    bounds, chosen = [points[-1]], []
    for device, came_from in zip(reversed(devices), reversed(steps)):
        if bounds[-1] in came_from:
            bounds.append(came_from[bounds[-1]])
            chosen.append(device)
    return Cut(best[points[-1]], tuple(bounds[::-1]), tuple(chosen[::-1]))
