"""Mode pipeline: one stage a device, with the slowest stage as fast as it can be."""

from __future__ import annotations

from math import inf

from ...module_utils.errors import AscendError
from .cutting import best_cut, device_orders
from .graph import Problem, Share
from .orders import orders
from .runs import Runs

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
