"""Mode kl_based: improves a plan by moving and swapping nodes, after Kernighan and Lin."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from .layout import Change, Layout, Scorer, moving, swapping

# How many moves in a row may bring nothing. A cut often has to cross a wide part to reach a narrower one.
_PATIENCE = 8


def refine(scorer: Scorer, start: Layout) -> Layout:
    """Never returns a worse plan. Its work is linear in the graph."""
    limit = scorer.work + 12_000 + 80 * len(start.owner)
    best, best_rank = start, scorer.rank(start)
    while True:
        for trial in _trials(scorer, best):
            if trial.excess <= best.excess and (rank := scorer.rank(trial))[1] < inf and rank < best_rank:
                best, best_rank = trial, rank
                break
            if scorer.work > limit:
                return best
        else:
            return best
        if scorer.work > limit:
            return best


def _trials(scorer: Scorer, layout: Layout) -> Iterator[Layout]:
    """The likeliest first, since in a large graph the work runs out long before the trials do."""
    for target, (piece, _devices) in layout.parts.items():
        for origin in sorted({layout.owner[node] for node in piece.reads}):
            yield from _shift_cut(scorer, layout, origin, target)
            yield from _shift_cut(scorer, layout, target, origin)
    for change in _wider_changes(scorer, layout):
        yield scorer.changed(layout, change)


def _shift_cut(scorer: Scorer, layout: Layout, origin: int, target: int) -> Iterator[Layout]:
    """Moves node after node across one cut: each time the best, even if it is for the worse."""
    graph, allowed, devices = scorer.problem.graph, layout.excess, layout.parts[target][1]
    for _step in range(_PATIENCE):
        if origin not in layout.parts:
            return
        here, there, owner = layout.parts[origin][0], layout.parts[target][0], layout.owner
        border = {node for node in there.reads if owner[node] == origin}
        border.update(
            n for node in here.reads if owner[node] == target for n in graph.users[node] if owner[n] == origin
        )
        tried: list[tuple[tuple[int, float, int], Layout]] = []
        for node in sorted(border):
            trial = scorer.changed(layout, moving(layout, [node], origin, target, devices))
            yield trial
            if trial.excess <= allowed and (rank := scorer.rank(trial))[1] < inf and (not tried or rank < tried[0][0]):
                tried = [(rank, trial)]
        if not tried:
            return
        layout = tried[0][1]


def _wider_changes(scorer: Scorer, layout: Layout) -> Iterator[Change]:
    """Any partition to any device, any node to any partition, and any two nodes for each other."""
    owner = layout.owner
    for key, (piece, devices) in layout.parts.items():
        for device in range(len(layout.used)):
            if devices != (device,):
                yield {key: (piece.nodes, (device,))}
    for node, origin in enumerate(owner):
        for target, (_piece, devices) in layout.parts.items():
            if target != origin:
                yield moving(layout, [node], origin, target, devices)
    for distance in range(1, len(owner)):
        scorer.work += len(owner) // 4
        for node in range(len(owner) - distance):
            if owner[node] != owner[node + distance]:
                yield swapping(layout, node, node + distance)
