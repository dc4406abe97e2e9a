"""From a graph's document and the filter's options to the answer. An option overrides the document's own value."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import join_names, short_repr
from ..options import evaluated, is_unset, read_boolean, read_choice, read_json, read_mapping, read_number
from .cost_aware import fastest
from .graph import Device, Piece, Problem, Share, longest_path, measure, stage_load
from .layout import Layout, Scorer, Timeline
from .pipeline import balance_stages
from .reader import discovered_devices, listed_devices, read_graph, read_plan
from .torch_modes import fill, refine, saturate, spread_embeddings

MAX_MB = 32


def partition(graph: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    document = read_mapping(read_json(graph, "The graph", MAX_MB), "The graph")
    passed = {key: value for key, value in options.items() if not is_unset(value)}
    own = read_mapping(document.get("options") or {}, "The graph's options", ("plan", "saturate"))
    mode = _mode(passed.get("mode", document.get("mode", "cost_aware")))
    if "plan" in passed and mode != "aot_based":
        raise AscendError(f"{mode} makes its own plan. To score yours, pass mode='aot_based'.")
    saturate_host = read_boolean(passed.get("saturate_host", own.get("saturate", False)), "saturate_host")
    rate = read_number(passed.get("rate", document.get("rate")), "rate, the bytes a second between devices,", 1e-6)
    problem = Problem(read_graph(document.get("nodes")), _devices(document, passed), rate)
    if mode == "aot_based":
        shares = read_plan(problem, read_json(passed.get("plan", own.get("plan")), "plan", MAX_MB))
    else:
        shares = find_plan(problem, mode)
    return report(problem, *score_plan(problem, shares, saturate_host))


def _mode(value: Any) -> str:
    if isinstance(value, str) and value == "saturate_host":
        raise AscendError("saturate_host follows any mode, and is not one itself. Pass saturate_host=true.")
    return read_choice(value, "mode", MODES)


def _devices(document: Mapping[str, Any], passed: Mapping[str, Any]) -> tuple[Device, ...]:
    if "facts" in passed and "devices" in passed:
        raise AscendError("Both devices and facts are given. Pass one of them.")
    if "facts" in passed:
        return discovered_devices(passed["facts"])
    devices = evaluated(passed.get("devices", document.get("devices", [])), "devices")
    return listed_devices(read_json(devices, "devices", 1))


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
        named = join_names(f"{key} (from {short_repr(problem.graph.names[shares[key][0][0]])})" for key in stuck)
        raise AscendError(f"The partitions form a cycle, so these never start: {named}. Join or split those in it.")
    return layout, timeline


def _refuse_hopeless(problem: Problem, needed: int, largest: int) -> None:
    graph = problem.graph
    for node, name in enumerate(graph.names):
        least = graph.total_bytes[node] + sum(graph.sources[one].total_bytes for one in graph.source_inputs[node])
        least += sum(min(graph.output_bytes[one], graph.total_bytes[one]) for one in graph.inputs[node])
        if least > largest:
            raise AscendError(
                f"Node {short_repr(name)} needs {least:,} bytes with its inputs, {least - largest:,} more than the largest "
                f"device's {largest:,}. Split the node, or use a larger device."
            )
    available = sum(device.memory for device in problem.devices)
    if needed > available:
        raise AscendError(
            f"The graph needs {needed:,} bytes, {needed - available:,} more than all devices' {available:,}. "
            "Add devices."
        )


def _overfull(problem: Problem, layout: Layout) -> str:
    return join_names(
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


def report(problem: Problem, layout: Layout, timeline: Timeline) -> dict[str, Any]:
    """The layout's keys must count from 0."""
    partitions = [_partition(problem, piece, devices) for piece, devices in layout.parts.values()]
    critical = _critical_partitions(timeline)
    paths = (longest_path(problem.graph, layout.parts[key][0]) for key in critical)
    return {
        "partitions": partitions,
        "transfers": [
            {"from": parent, "to": child, "bytes": size, "latency_s": seconds}
            for parent, handovers in timeline.handovers.items()
            for child, size, seconds in handovers
        ],
        "critical_path": {"partitions": critical, "nodes": [problem.graph.names[n] for path in paths for n in path]},
        "latency_s": timeline.latency,
        "slowest_stage_s": max(partition["stage_s"] for partition in partitions),
        "devices": [
            {"name": one.name, "logical_id": one.logical_id, "available_mem_bytes": one.memory, "used_mem_bytes": used}
            for one, used in zip(problem.devices, layout.used)
        ],
    }


def _partition(problem: Problem, piece: Piece, devices: tuple[int, ...]) -> dict[str, Any]:
    graph = problem.graph
    path = longest_path(graph, piece)
    return {
        "nodes": [graph.names[node] for node in piece.nodes],
        "devices": [problem.devices[device].logical_id for device in devices],
        "used_mem_bytes": piece.memory,
        "mem_latency_s": sum(graph.memory_s[node] for node in path),
        "compute_latency_s": sum(graph.compute_s[node] for node in path),
        "latency_s": piece.latency,
        "stage_s": stage_load(graph, piece, problem.rate),
    }


def _critical_partitions(timeline: Timeline) -> list[int]:
    arrival: dict[int, tuple[float, int]] = {}
    for parent, handovers in timeline.handovers.items():
        for child, _size, seconds in handovers:
            arrival[child] = max(arrival.get(child, (0.0, -1)), (timeline.finish[parent] + seconds, parent))
    path = [max(reversed(timeline.finish), key=timeline.finish.__getitem__)]
    while path[-1] in arrival:
        path.append(arrival[path[-1]][1])
    return path[::-1]
