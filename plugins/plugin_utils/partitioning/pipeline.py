"""Mode pipeline: puts the nodes in a topological order, and cuts it into one run of nodes for each device.

Mode cost_aware uses the same cuts as its first plans.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from ...module_utils.errors import AscendError
from .graph import Graph, Placement, Problem

# How many cut points the first, coarse search tries.
_COARSE_POINTS = 96


@dataclass(frozen=True)
class Cut:
    """Run N lies between bounds N and N + 1, on device N. `seconds` is the slowest stage, or the sum of the runs."""

    seconds: float
    bounds: tuple[int, ...]
    devices: tuple[int, ...]

    def placements(self, runs: Runs) -> list[Placement]:
        spans = zip(self.bounds, self.bounds[1:], self.devices)
        return [(tuple(sorted(runs.order[first:end])), (device,)) for first, end, device in spans]


def balance_stages(problem: Problem) -> list[Placement]:
    """The cut whose slowest stage is fastest, over several orders of the nodes and of the devices."""
    graph = problem.graph
    device_lists = device_orders(problem, len(graph))
    all_runs = [Runs(problem, order) for order in orders(graph)]
    # A bound on a stage's time saves measuring the long runs. It is raised until a plan is within it.
    whole = sum(graph.overall_s)
    bound = 1.5 * max(whole / len(device_lists[0]), *graph.overall_s)
    slowest = inf
    placements: list[Placement] = []
    while True:
        for runs in all_runs:
            for devices in device_lists:
                cut = best_cut(problem, runs, devices, as_stages=True, most_s=min(bound, slowest))
                if cut and cut.seconds < slowest:
                    slowest = cut.seconds
                    placements = cut.placements(runs)
        if slowest <= bound or bound >= 1.5 * whole:
            break
        bound *= 3
    if not placements:
        raise AscendError(
            f"No cut into {len(device_lists[0])} stages or fewer was found that fits the devices' memory. "
            "Add a device, or use cost_aware, which may put several partitions on one."
        )
    return placements


def orders(graph: Graph) -> list[tuple[int, ...]]:
    """The file's order, then depth-first ones, which keep a branch together and each weight beside its reader."""
    nodes = range(len(graph))
    sinks = []
    roots = []
    depth = [1] * len(graph)
    for node in nodes:
        if not graph.users[node]:
            sinks.append(node)
        if not graph.inputs[node]:
            roots.append(node)
        for one in graph.inputs[node]:
            depth[node] = max(depth[node], depth[one] + 1)
    deepest_first = [sorted(read, key=lambda one: -depth[one]) for read in (*graph.inputs, sinks)]
    found = [
        tuple(nodes),
        _post_order(deepest_first[-1], deepest_first),
        _post_order(sinks, graph.inputs),
        _post_order(sinks[::-1], [read[::-1] for read in graph.inputs]),
        _post_order(roots, graph.users)[::-1],
    ]
    return list(dict.fromkeys(found))


def best_cut(problem: Problem, runs: Runs, devices: Sequence[int], as_stages: bool, most_s: float = inf) -> Cut | None:
    """The cut with the fastest slowest stage if `as_stages`, or else with the lowest sum of times. None if none fits.

    A long order is first cut only at a few points, and then at finer steps around the chosen ones.
    """
    size = len(runs.order)
    places = max(_COARSE_POINTS, 4 * len(devices))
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
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for devices in (sorted(largest), largest, largest[::-1]):
        distinct.setdefault(tuple(memory[n] for n in devices), tuple(devices))
    return list(distinct.values())


class Runs:
    """Measures runs of consecutive nodes in `order`, by their positions in it. Cut N is just before node N."""

    def __init__(self, problem: Problem, order: tuple[int, ...]) -> None:
        graph = problem.graph
        position = {node: n for n, node in enumerate(order)}
        self.order = order
        self._problem = problem
        last_use = list(range(len(order)))
        for n, node in enumerate(order):
            for one in graph.inputs[node]:
                last_use[position[one]] = n

        self._rows = []
        steps = [0] * (len(order) + 1)
        for n, node in enumerate(order):
            inputs = []
            for one in graph.inputs[node]:
                inputs.append((position[one], graph.output_bytes[one], last_use[position[one]] == n))
            output = graph.output_bytes[node]
            sent = output if graph.users[node] else 0
            self._rows.append((inputs, graph.source_inputs[node], graph.total_bytes[node], graph.overall_s[node], sent))
            steps[n + 1] += output
            steps[last_use[n] + 1] -= output
        # The bytes that cross each cut.
        self._crossing = list(accumulate(steps))

        memory = sum(graph.total_bytes) or 1
        seconds = sum(graph.overall_s) or 1
        weights = (1 / len(order) + graph.total_bytes[n] / memory + graph.overall_s[n] / seconds for n in order)
        self._weight = list(accumulate(weights, initial=0.0))

    def cuts(self, low: int, high: int, count: int) -> list[int]:
        """About `count` cuts from low to high: in each of as many equal parts, the one that fewest bytes cross."""
        if high - low < count:
            return list(range(low, high + 1))
        step = (self._weight[high] - self._weight[low]) / count
        marks = {bisect_left(self._weight, self._weight[low] + n * step, low, high) for n in range(count)}
        edges = [*sorted(marks), high + 1]
        return [min(range(one, other), key=self._crossing.__getitem__) for one, other in zip(edges, edges[1:])]

    def costs(
        self, first: int, ends: Sequence[int], as_stage: bool, most_s: float, most_bytes: int
    ) -> Iterator[tuple[int, int, float]]:
        """(end, bytes, seconds) of each run from `first`: a stage's load, or else the time to receive and to run."""
        rate = self._problem.rate
        sources = self._problem.graph.sources
        received = set()
        loaded_sources = set()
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
                    if one not in loaded_sources:
                        loaded_sources.add(one)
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
            if as_stage:
                yield end, memory, serial + (entering + leaving) / rate
            else:
                yield end, memory, longest + entering / rate


def _fullest(problem: Problem, runs: Runs, devices: Sequence[int]) -> list[int]:
    """The cuts that fill each device in turn. Where memory is tight, few others fit."""
    cuts = [0]
    size = len(runs.order)
    for device in devices:
        fitting = runs.costs(cuts[-1], range(cuts[-1] + 1, size + 1), False, inf, problem.devices[device].memory)
        last_end, _bytes, _seconds = max(fitting, default=(cuts[-1], 0, 0.0))
        cuts.append(last_end)
    return cuts


def _solve(
    problem: Problem, runs: Runs, points: list[int], devices: Sequence[int], as_stages: bool, most_s: float
) -> Cut | None:
    """Find the best cut at these points by dynamic programming, with one step for each device."""
    largest = max(problem.devices[device].memory for device in devices)
    measured: dict[int, list[tuple[int, int, float]]] = {}
    index = {point: n for n, point in enumerate(points)}
    best = {0: 0.0}
    steps: list[dict[int, int]] = []
    improved = [0]
    previous_room = 0
    for device in devices:
        room = problem.devices[device].memory
        reached = dict(best)
        came_from = {}
        # A start that has not improved gives nothing new, unless this device holds more than the last.
        starts = best if room > previous_room else improved
        for first in sorted(starts):
            if first not in measured:
                measured[first] = list(runs.costs(first, points[index[first] + 1 :], as_stages, most_s, largest))
            before = best[first]
            for end, memory, seconds in measured[first]:
                if memory > room:
                    break
                if not as_stages:
                    total = before + seconds
                elif seconds > before:
                    total = seconds
                else:
                    total = before
                if total < reached.get(end, inf):
                    reached[end] = total
                    came_from[end] = first
        best = reached
        improved = list(came_from)
        previous_room = room
        steps.append(came_from)
    if points[-1] not in best:
        return None
    bounds = [points[-1]]
    chosen = []
    for device, came_from in zip(reversed(devices), reversed(steps)):
        if bounds[-1] in came_from:
            bounds.append(came_from[bounds[-1]])
            chosen.append(device)
    return Cut(best[points[-1]], tuple(bounds[::-1]), tuple(chosen[::-1]))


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
