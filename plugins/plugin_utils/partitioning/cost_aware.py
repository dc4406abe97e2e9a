"""Mode cost_aware: searches for the plan with the lowest latency."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from math import inf, log
from random import Random

from ...module_utils.errors import AscendError
from .graph import Problem, Share
from .layout import Change, Layout, Scorer, moving, swapping
from .pipeline import Runs, best_cut, device_orders, orders
from .torch_modes import fill, refine, spread_embeddings

_PLACES = 96
# How many runs of annealing each round has. The best of one round go on to the next.
_ROUNDS = (8, 3, 1)
_SMALL = 48
# The same times, summed in another order, may differ in the last bits.
_ROUNDING = 1 + 1e-12


def fastest(scorer: Scorer) -> Layout:
    distinct = {frozenset(shares): shares for shares in _first_plans(scorer.problem)}
    field = sorted(map(scorer.layout, distinct.values()), key=scorer.rank)[:4]
    simplest = field[0]
    # Annealing gains most on a small graph, whose best plan often has many partitions side by side.
    small = len(scorer.problem.graph) <= _SMALL
    if small:
        field += [scorer.layout(((n,), devices) for nodes, devices in one.shares() for n in nodes) for one in field]
    work = 400_000 if small else 100_000
    for size in _ROUNDS:
        runs = [anneal(scorer, field[n % len(field)], work // size, seed=100 * size + n) for n in range(size)]
        field = sorted(runs, key=scorer.rank)
    best = refine(scorer, field[0])
    gained = simplest.excess or scorer.rank(best)[1] * _ROUNDING < scorer.rank(simplest)[1]
    return _merged(scorer, best if gained else simplest)


def _first_plans(problem: Problem) -> Iterator[list[Share]]:
    yield fill(problem)
    with suppress(AscendError):
        yield spread_embeddings(problem)
    # A cut only adds time, so far more devices than the graph's size calls for are of no use.
    sizes = accumulate(sorted((device.memory for device in problem.devices), reverse=True))
    twice = 2 * sum(problem.graph.total_bytes)
    lines = device_orders(problem, 3 + sum(size < twice for size in sizes))
    for order in orders(problem.graph):
        runs = Runs(problem, order)
        for devices in lines:
            cut = best_cut(problem, runs, devices, False, _PLACES)
            if cut:
                yield cut.shares(runs)


def _merged(scorer: Scorer, layout: Layout) -> Layout:
    """Joins the partitions of a device wherever that is no slower."""
    limit = scorer.work + 50_000 + 100 * len(layout.owner)
    rank = scorer.rank(layout)
    keys = list(scorer.timeline(layout).finish)
    for n, origin in enumerate(keys):
        piece, devices = layout.parts[origin]
        for target in keys[n + 1 :]:
            scorer.work += 1
            if scorer.work > limit:
                return layout
            if layout.parts[target][1] == devices:
                trial = scorer.changed(layout, moving(layout, piece.nodes, origin, target, devices))
                its_rank = scorer.rank(trial)
                if its_rank[1] <= rank[1] * _ROUNDING:
                    layout, rank = trial, its_rank
                    break
    return layout


# The first and last temperature, and the first price of overfilling by a whole device, in units of the latency.
_HOT, _COLD, _PENALTY = 0.08, 0.003, 3.0


def anneal(scorer: Scorer, start: Layout, work: int, seed: int) -> Layout:
    """The best layout met. On the way it may overfill a device, at a price that rises."""
    problem, random = scorer.problem, Random(seed)
    best, best_rank = start, scorer.rank(start)
    layout, latency = start, best_rank[1]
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
        price = per_byte * 8**progress
        slack = -log(1 - random.random()) * scale * _HOT * (_COLD / _HOT) ** progress
        affordable = latency + slack + price * (layout.excess - trial.excess)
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


def _somewhere(problem: Problem, layout: Layout, node: int, random: Random) -> tuple[int, ...]:
    if random.random() < 0.5:
        return layout.parts[layout.owner[_neighbour(problem, node, random)]][1]
    return (int(random.random() * len(problem.devices)),)


def _branch(problem: Problem, layout: Layout, node: int, random: Random) -> list[int]:
    """The node with all that follows it, or all that leads to it, in its partition. Parting there makes no cycle."""
    edges = problem.graph.users if random.random() < 0.5 else problem.graph.inputs
    owner, found, seen = layout.owner, [node], {node}
    for one in found:
        for other in edges[one]:
            if owner[other] == owner[node] and other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _join(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    origin, target = layout.owner[node], layout.owner[_neighbour(problem, node, random)]
    if origin == target:
        return {}
    return moving(layout, _branch(problem, layout, node, random), origin, target, layout.parts[target][1])


def _merge(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    origin, target = layout.owner[node], layout.owner[_neighbour(problem, node, random)]
    if origin == target:
        return {}
    devices = layout.parts[target][1] if random.random() < 0.7 else _somewhere(problem, layout, node, random)
    return moving(layout, layout.parts[origin][0].nodes, origin, target, devices)


def _split(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    nodes, devices = _branch(problem, layout, node, random), _somewhere(problem, layout, node, random)
    return moving(layout, nodes, layout.owner[node], max(layout.parts) + 1, devices)


def _swap_nodes(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    other = int(random.random() * len(layout.owner))
    return {} if layout.owner[node] == layout.owner[other] else swapping(layout, node, other)


def _relocate(problem: Problem, layout: Layout, node: int, random: Random) -> Change:
    """A partition goes to another device. None, one or all of the partitions there come the other way."""
    key = layout.owner[node]
    piece, here = layout.parts[key]
    there = _somewhere(problem, layout, node, random)
    if there == here:
        return {}
    change = {key: (piece.nodes, there)}
    others = [one for one, part in layout.parts.items() if part[1] == there]
    luck = random.random()
    if luck < 0.2:
        change = {one: (part[0].nodes, there) for one, part in layout.parts.items() if part[1] == here}
    else:
        others = [others[int(random.random() * len(others))]] if others and luck < 0.65 else []
    return {**change, **{one: (layout.parts[one][0].nodes, here) for one in others}}


_MOVES: tuple[Callable[[Problem, Layout, int, Random], Change], ...] = (
    *(_join,) * 3,
    *(_split,) * 2,
    *(_relocate,) * 2,
    _merge,
    _swap_nodes,
)
