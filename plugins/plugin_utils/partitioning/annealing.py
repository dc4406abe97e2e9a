"""Simulated annealing over partitions and their devices. Its seed and its work are fixed, and so is its result."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, log
from random import Random

from .graph import Problem
from .layout import Change, Layout, Scorer, moving, swapping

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
