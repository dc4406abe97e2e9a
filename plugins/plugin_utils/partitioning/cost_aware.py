"""Mode cost_aware: searches for the plan with the lowest latency."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from ...module_utils.errors import AscendError
from .annealing import anneal
from .cutting import best_cut, device_orders
from .graph import Problem, Share
from .kl_based import refine
from .layout import Layout, Scorer, moving
from .orders import orders
from .runs import Runs
from .size_based import fill
from .sparse_nn import spread_embeddings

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
