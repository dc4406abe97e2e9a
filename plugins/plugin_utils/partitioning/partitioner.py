"""Runs a mode. No plan leaves here unless it is acyclic and fits."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from math import inf

from ...module_utils.errors import AscendError
from ..findings import listed, shown
from .cost_aware import fastest
from .graph import Problem, Share
from .kl_based import refine
from .layout import Layout, Scorer, Timeline
from .pieces import measure
from .pipeline import balance_stages
from .saturation import saturate
from .size_based import fill
from .sparse_nn import spread_embeddings

_SEARCHES: dict[str, Callable[[Scorer], list[Share]]] = {
    "size_based": lambda scorer: fill(scorer.problem),
    "sparse_nn": lambda scorer: spread_embeddings(scorer.problem),
    "cost_aware": lambda scorer: fastest(scorer).shares(),
    "kl_based": lambda scorer: refine(scorer, scorer.layout(fill(scorer.problem))).shares(),
    "pipeline": lambda scorer: balance_stages(scorer.problem),
}
MODES = (*_SEARCHES, "aot_based")


def find_plan(problem: Problem, mode: str) -> list[Share]:
    """Each partition comes after those that it reads."""
    whole = measure(problem.graph, tuple(range(len(problem.graph))))
    largest = max(range(len(problem.devices)), key=lambda n: problem.devices[n].memory)
    _refuse_hopeless(problem, whole.memory, problem.devices[largest].memory)
    if mode != "pipeline" and whole.memory <= problem.devices[largest].memory:
        return [(whole.nodes, (largest,))]
    scorer = Scorer(problem)
    layout = scorer.layout(sorted(_SEARCHES[mode](scorer)))
    if layout.excess:
        fix = "Add a device." if mode == "cost_aware" else "Add a device, or try cost_aware, which packs more tightly."
        raise AscendError(f"{mode} found no plan that fits. In the nearest, {_overfull(problem, layout)}. {fix}")
    return _in_running_order(layout, scorer.timeline(layout))


def score_plan(problem: Problem, shares: list[Share], saturate_host: bool) -> tuple[Layout, Timeline]:
    scorer = Scorer(problem)
    layout = scorer.layout(shares)
    if layout.excess:
        raise AscendError(f"The plan does not fit: {_overfull(problem, layout)}. Move nodes to another device.")
    if saturate_host:
        layout = scorer.layout(saturate(problem, layout))
    timeline = scorer.timeline(layout)
    if timeline.latency == inf:
        stuck = [key for key in layout.parts if key not in timeline.finish]
        named = listed(f"{key} (from {shown(problem.graph.names[shares[key][0][0]])})" for key in stuck)
        raise AscendError(f"The partitions form a cycle, so these never start: {named}. Join or split those in it.")
    return layout, timeline


def _refuse_hopeless(problem: Problem, needed: int, largest: int) -> None:
    graph = problem.graph
    for node, name in enumerate(graph.names):
        least = graph.total_bytes[node] + sum(graph.sources[one].total_bytes for one in graph.source_inputs[node])
        least += sum(min(graph.output_bytes[one], graph.total_bytes[one]) for one in graph.inputs[node])
        if least > largest:
            raise AscendError(
                f"Node {shown(name)} needs {least:,} bytes with its inputs, {least - largest:,} more than the largest "
                f"device's {largest:,}. Split the node, or use a larger device."
            )
    available = sum(device.memory for device in problem.devices)
    if needed > available:
        raise AscendError(
            f"The graph needs {needed:,} bytes, {needed - available:,} more than all devices' {available:,}. "
            "Add devices."
        )


def _overfull(problem: Problem, layout: Layout) -> str:
    return listed(
        f"{device.name} holds {used:,} bytes, {used - device.memory:,} too many"
        for device, used in zip(problem.devices, layout.used)
        if used > device.memory
    )


def _in_running_order(layout: Layout, timeline: Timeline) -> list[Share]:
    waiting = dict.fromkeys(layout.parts, 0)
    for handovers in timeline.handovers.values():
        for child, _size, _seconds in handovers:
            waiting[child] += 1
    ready = [key for key, parents in waiting.items() if not parents]
    shares, ordered = layout.shares(), []
    while ready:
        key = heapq.heappop(ready)
        ordered.append(shares[key])
        for child, _size, _seconds in timeline.handovers[key]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, child)
    return ordered
