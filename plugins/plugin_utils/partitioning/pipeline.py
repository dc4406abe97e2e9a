"""Cuts a topological order into one run for each device, and the mode pipeline, which needs no more than that."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from ...module_utils.errors import AscendError
from .graph import Graph, Problem, Share

_PLACES = 96


def balance_stages(problem: Problem) -> list[Share]:
    graph = problem.graph
    lines = device_orders(problem, len(graph))
    all_runs = [Runs(problem, order) for order in orders(graph)]
    # A bound on a stage's time spares pricing the long runs. It is widened until a plan lies within it.
    whole = sum(graph.overall_s)
    bound = 1.5 * max(whole / len(lines[0]), *graph.overall_s)
    slowest = inf
    shares: list[Share] = []
    while True:
        for runs in all_runs:
            for devices in lines:
                cut = best_cut(problem, runs, devices, True, _PLACES, min(bound, slowest))
                if cut and cut.seconds < slowest:
                    slowest, shares = cut.seconds, cut.shares(runs)
        if slowest <= bound or bound >= 1.5 * whole:
            break
        bound *= 3
    if not shares:
        raise AscendError(
            f"No cut into {len(lines[0])} stages or fewer was found that fits the devices' memory. "
            "Add a device, or use cost_aware, which may put several partitions on one."
        )
    return shares


def orders(graph: Graph) -> list[tuple[int, ...]]:
    """The file's order, then depth-first ones, which keep a branch together and each weight beside its reader."""
    nodes = range(len(graph))
    sinks = [node for node in nodes if not graph.users[node]]
    roots = [node for node in nodes if not graph.inputs[node]]
    depth = [0] * len(graph)
    for node in nodes:
        depth[node] = 1 + max((depth[one] for one in graph.inputs[node]), default=0)
    deepest_first = [sorted(read, key=lambda one: -depth[one]) for read in (*graph.inputs, sinks)]
    found = [
        tuple(nodes),
        _post_order(deepest_first[-1], deepest_first),
        _post_order(sinks, graph.inputs),
        _post_order(sinks[::-1], [read[::-1] for read in graph.inputs]),
        _post_order(roots, graph.users)[::-1],
    ]
    return list(dict.fromkeys(found))


def _post_order(starts: Iterable[int], edges: Sequence[Sequence[int]]) -> tuple[int, ...]:
    order: list[int] = []
    seen = set()
    stack = [(-1, iter(starts))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(edges[node])))
                break
        else:
            order.append(stack.pop()[0])
    return tuple(order[:-1])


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


class Runs:
    """Everything here is by position in `order`. The cut at a position lies before its node."""

    def __init__(self, problem: Problem, order: tuple[int, ...]) -> None:
        graph = problem.graph
        position = {node: n for n, node in enumerate(order)}
        self.order = order
        self._problem = problem
        self._output = [graph.output_bytes[node] for node in order]
        last_use = [max((position[user] for user in graph.users[node]), default=n) for n, node in enumerate(order)]
        self._rows = [
            (
                [(position[one], graph.output_bytes[one], last_use[position[one]] == n) for one in graph.inputs[node]],
                graph.source_inputs[node],
                graph.total_bytes[node],
                graph.overall_s[node],
                graph.output_bytes[node] if graph.users[node] else 0,
            )
            for n, node in enumerate(order)
        ]
        steps = [0] * (len(order) + 1)
        for n, last in enumerate(last_use):
            steps[n + 1] += self._output[n]
            steps[last + 1] -= self._output[n]
        self._crossing = list(accumulate(steps))
        memory, seconds = sum(graph.total_bytes) or 1, sum(graph.overall_s) or 1
        weights = (1 / len(order) + graph.total_bytes[n] / memory + graph.overall_s[n] / seconds for n in order)
        self._weight = list(accumulate(weights, initial=0.0))

    def cuts(self, low: int, high: int, count: int) -> list[int]:
        """About `count` cuts from low to high: the narrowest in each stretch of like time, memory and length."""
        if high - low < count:
            return list(range(low, high + 1))
        step = (self._weight[high] - self._weight[low]) / count
        marks = {bisect_left(self._weight, self._weight[low] + n * step, low, high) for n in range(count)}
        edges = [*sorted(marks), high + 1]
        return [min(range(one, other), key=self._crossing.__getitem__) for one, other in zip(edges, edges[1:])]

    def prices(
        self, first: int, ends: Sequence[int], as_stage: bool, most_s: float, most_bytes: int
    ) -> Iterator[tuple[int, int, float]]:
        """(end, bytes, seconds) of the runs from `first`: a stage's load, or else the time to receive and to run."""
        rate, sources = self._problem.rate, self._problem.graph.sources
        received, held = set(), set()
        finish: list[float] = []
        memory = entering = leaving = 0
        serial = longest = 0.0
        done = first
        for end in ends:
            for inputs, source_inputs, total, seconds, sent in self._rows[done:end]:
                start = 0.0
                for one, size, is_last_use in inputs:
                    if one < first:
                        memory += size
                        if one not in received:
                            received.add(one)
                            entering += size
                        continue
                    if is_last_use:
                        leaving -= size
                    if finish[one - first] > start:
                        start = finish[one - first]
                for one in source_inputs:
                    if one not in held:
                        held.add(one)
                        memory += sources[one].total_bytes
                finish.append(start + seconds)
                if start + seconds > longest:
                    longest = start + seconds
                memory += total
                serial += seconds
                leaving += sent
            if memory > most_bytes or serial > most_s:
                return
            done = end
            yield end, memory, serial + (entering + leaving) / rate if as_stage else longest + entering / rate
