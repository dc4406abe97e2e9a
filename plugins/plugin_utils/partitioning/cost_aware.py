"""Mode cost_aware: searches for the plan with the lowest latency, by simulated annealing from several first plans."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from math import inf, log
from random import Random

from ...module_utils.errors import AscendError
from .graph import Placement, Problem
from .layout import Change, Layout, Scorer, moving, swapping
from .pipeline import Runs, best_cut, device_orders, orders
from .torch_modes import fill, refine, spread_embeddings

# How many runs of annealing each round has. The best of one round go on to the next.
_ROUNDS = (8, 3, 1)
# The node visits that one round may use.
_WORK = 100_000
_SMALL_GRAPH = 48
# The same times, summed in another order, may differ in the last bits.
_ROUNDING = 1 + 1e-12
# The first and last temperature, and the first penalty for overfilling by a whole device, in units of the latency.
_HOT = 0.08
_COLD = 0.003
_PENALTY = 3.0


def fastest(scorer: Scorer) -> Layout:
    """The best layout that the search finds. The caller must check that it fits."""
    distinct = {frozenset(placements): placements for placements in _first_plans(scorer.problem)}
    candidates = sorted(map(scorer.layout, distinct.values()), key=scorer.rank)[:4]
    simplest = candidates[0]
    work = _WORK
    # Annealing gains most on a small graph, whose best plan often has many partitions side by side.
    if len(scorer.problem.graph) <= _SMALL_GRAPH:
        candidates += [_one_partition_per_node(scorer, layout) for layout in candidates]
        work = 4 * _WORK
    for runs in _ROUNDS:
        results = []
        for run in range(runs):
            results.append(_anneal(scorer, candidates[run % len(candidates)], work // runs, seed=100 * runs + run))
        candidates = sorted(results, key=scorer.rank)
    best = refine(scorer, candidates[0])
    gained = simplest.excess or scorer.rank(best)[1] * _ROUNDING < scorer.rank(simplest)[1]
    return _merged(scorer, best if gained else simplest)


def _one_partition_per_node(scorer: Scorer, layout: Layout) -> Layout:
    placements: list[Placement] = []
    for nodes, devices in layout.placements():
        for node in nodes:
            placements.append(((node,), devices))
    return scorer.layout(placements)


def _first_plans(problem: Problem) -> Iterator[list[Placement]]:
    yield fill(problem)
    with suppress(AscendError):
        yield spread_embeddings(problem)
    # A cut only adds time, so far more devices than the graph's size calls for are of no use.
    sizes = accumulate(sorted((device.memory for device in problem.devices), reverse=True))
    twice = 2 * sum(problem.graph.total_bytes)
    device_lists = device_orders(problem, 3 + sum(size < twice for size in sizes))
    for order in orders(problem.graph):
        runs = Runs(problem, order)
        for devices in device_lists:
            cut = best_cut(problem, runs, devices, as_stages=False)
            if cut:
                yield cut.placements(runs)


def _merged(scorer: Scorer, layout: Layout) -> Layout:
    """Joins the partitions of a device wherever that is no slower."""
    limit = scorer.work + 50_000 + 100 * len(layout.owner)
    rank = scorer.rank(layout)
    keys = list(scorer.timeline(layout).finish)
    for n, origin in enumerate(keys):
        partition, devices = layout.parts[origin]
        for target in keys[n + 1 :]:
            scorer.work += 1
            if scorer.work > limit:
                return layout
            if layout.parts[target][1] == devices:
                trial = scorer.changed(layout, moving(layout, partition.nodes, origin, target, devices))
                its_rank = scorer.rank(trial)
                if its_rank[1] <= rank[1] * _ROUNDING:
                    layout, rank = trial, its_rank
                    break
    return layout


def _anneal(scorer: Scorer, start: Layout, work: int, seed: int) -> Layout:
    """The best layout that one run visits. On the way it may overfill a device, for a penalty that rises."""
    problem = scorer.problem
    random = Random(seed)
    best = layout = start
    best_rank = scorer.rank(start)
    latency = best_rank[1]
    scale = latency or 1.0
    per_byte = _PENALTY * scale / max(device.memory for device in problem.devices)
    begun = scorer.work
    while (progress := (scorer.work - begun) / work) < 1:
        node = int(random.random() * len(layout.owner))
        change = _MOVES[int(random.random() * len(_MOVES))](problem, layout, node, random)
        scorer.work += 4
        if not change:
            continue
        trial = scorer.changed(layout, change)
        penalty = per_byte * 8**progress
        slack = -log(1 - random.random()) * scale * _HOT * (_COLD / _HOT) ** progress
        affordable = latency + slack + penalty * (layout.excess - trial.excess)
        # One move seldom saves that much, so timing it is not worth the work.
        if affordable < 0.7 * latency:
            continue
        its_latency = scorer.timeline(trial).latency
        if its_latency < inf and (trial.excess, its_latency, len(trial.parts)) < best_rank:
            best, best_rank = trial, (trial.excess, its_latency, len(trial.parts))
        if its_latency <= affordable:
            layout, latency = trial, its_latency
    return best


def _neighbour(problem: Problem, node: int, random: Random) -> int:
    """Mostly a node at the other end of an edge, and sometimes any."""
    near = problem.graph.inputs[node] + problem.graph.users[node]
    if near and random.random() < 0.85:
        return near[int(random.random() * len(near))]
    return int(random.random() * len(problem.graph))


def _random_devices(problem: Problem, layout: Layout, node: int, random: Random) -> tuple[int, ...]:
    if random.random() < 0.5:
        return layout.parts[layout.owner[_neighbour(problem, node, random)]][1]
    return (int(random.random() * len(problem.devices)),)


def _branch(problem: Problem, layout: Layout, node: int, random: Random) -> list[int]:
    """The node with all that follows it, or all that leads to it, in its partition. A cut there makes no cycle."""
    edges = problem.graph.users if random.random() < 0.5 else problem.graph.inputs
    owner = layout.owner
    found = [node]
    seen = {node}
    for one in found:
        for other in edges[one]:
            if owner[other] == owner[node] and other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _join(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    origin = layout.owner[node]
    target = layout.owner[_neighbour(problem, node, random)]
    if origin == target:
        return {}
    return moving(layout, _branch(problem, layout, node, random), origin, target, layout.parts[target][1])


def _merge(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    origin = layout.owner[node]
    target = layout.owner[_neighbour(problem, node, random)]
    if origin == target:
        return {}
    devices = layout.parts[target][1] if random.random() < 0.7 else _random_devices(problem, layout, node, random)
    return moving(layout, layout.parts[origin][0].nodes, origin, target, devices)


def _split(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    nodes = _branch(problem, layout, node, random)
    devices = _random_devices(problem, layout, node, random)
    return moving(layout, nodes, layout.owner[node], max(layout.parts) + 1, devices)


def _swap_nodes(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    other = int(random.random() * len(layout.owner))
    if layout.owner[node] == layout.owner[other]:
        return {}
    return swapping(layout, node, other)


def _relocate(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    """A partition goes to another device. None, one or all of the partitions there come the other way."""
    key = layout.owner[node]
    here = layout.parts[key][1]
    there = _random_devices(problem, layout, node, random)
    if there == here:
        return {}
    others = _partitions_on(layout, there)
    leaving = [key]
    chance = random.random()
    if chance < 0.2:
        leaving = _partitions_on(layout, here)
        coming = others
    elif others and chance < 0.65:
        coming = [others[int(random.random() * len(others))]]
    else:
        coming = []
    change = {}
    for keys, devices in ((leaving, there), (coming, here)):
        for one in keys:
            change[one] = (layout.parts[one][0].nodes, devices)
    return change


def _partitions_on(layout: Layout, devices: tuple[int, ...]) -> list[int]:
    return [key for key, part in layout.parts.items() if part[1] == devices]


# A move that is listed more often is tried more often.
_MOVES: tuple[Callable[[Problem, Layout, int, Random], Change], ...] = (
    *(_join,) * 3,
    *(_split,) * 2,
    *(_relocate,) * 2,
    _merge,
    _swap_nodes,
)
