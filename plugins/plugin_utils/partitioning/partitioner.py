"""The entry point of the filter partition_graph: reads the input, runs one mode, and reports the plan's scores."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import join_names, short_repr
from ..options import evaluated, is_unset, read_json, read_with_schema
from .cost_aware import fastest
from .graph import Device, Partition, Placement, Problem, longest_path, measure, stage_load
from .layout import Layout, Scorer, Timeline
from .pipeline import balance_stages
from .reader import discovered_devices, listed_devices, read_graph, read_plan
from .torch_modes import fill, refine, saturate, spread_embeddings

MAX_MB = 32

_SEARCHES: dict[str, Callable[[Scorer], list[Placement]]] = {
    "size_based": lambda scorer: fill(scorer.problem),
    "sparse_nn": lambda scorer: spread_embeddings(scorer.problem),
    "cost_aware": lambda scorer: fastest(scorer).placements(),
    "kl_based": lambda scorer: refine(scorer, scorer.layout(fill(scorer.problem))).placements(),
    "pipeline": lambda scorer: balance_stages(scorer.problem),
}
MODES = (*_SEARCHES, "aot_based")


def partition(graph: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` are the filter's. Each overrides the value in the graph's own document."""
    document = read_with_schema(read_json(graph, "The graph", MAX_MB), "graph", "document", "The graph")
    given = {key: value for key, value in options.items() if not is_unset(value)}
    own = read_with_schema(document.get("options") or {}, "graph", "options", "The graph's options")
    mode = _read_mode(given.get("mode", document.get("mode", "cost_aware")))
    if "plan" in given and mode != "aot_based":
        raise AscendError(f"{mode} makes its own plan. To score yours, pass mode='aot_based'.")
    saturate_host = given.get("saturate_host", own.get("saturate", False))
    saturate_host = read_with_schema(saturate_host, "graph", "saturate", "saturate_host")
    rate = read_with_schema(given.get("rate", document.get("rate")), "graph", "rate", "rate")
    problem = Problem(read_graph(document.get("nodes")), _read_devices(document, given), float(rate))

    if mode == "aot_based":
        placements = read_plan(problem, read_json(given.get("plan", own.get("plan")), "plan", MAX_MB))
    else:
        placements = _find_plan(problem, mode)
    layout, timeline = _score_plan(problem, placements, saturate_host)
    return _report(problem, layout, timeline)


def _read_mode(value: Any) -> str:
    if value == "saturate_host":
        raise AscendError("saturate_host is an option of every mode, and not a mode. Pass saturate_host=true.")
    return str(read_with_schema(value, "graph", "mode", "mode"))


def _read_devices(document: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[Device, ...]:
    if "facts" in given and "devices" in given:
        raise AscendError("Both devices and facts are given. Pass one of them.")
    if "facts" in given:
        return discovered_devices(given["facts"])
    devices = evaluated(given.get("devices", document.get("devices", [])), "devices")
    return listed_devices(read_json(devices, "devices", 1))


def _find_plan(problem: Problem, mode: str) -> list[Placement]:
    """Run a mode's search. In the result, each partition comes after those that it reads."""
    whole = measure(problem.graph, tuple(range(len(problem.graph))))
    largest = max(range(len(problem.devices)), key=lambda n: problem.devices[n].memory)
    _check_sizes(problem, whole.memory, problem.devices[largest].memory)
    if mode != "pipeline" and whole.memory <= problem.devices[largest].memory:
        return [(whole.nodes, (largest,))]
    scorer = Scorer(problem)
    layout = scorer.layout(sorted(_SEARCHES[mode](scorer)))
    if layout.excess:
        fix = "Add a device." if mode == "cost_aware" else "Add a device, or try cost_aware, which packs more tightly."
        raise AscendError(f"{mode} found no plan that fits. In the nearest, {_overfull(problem, layout)}. {fix}")
    return _in_running_order(layout, scorer.timeline(layout))


def _score_plan(problem: Problem, placements: list[Placement], saturate_host: bool) -> tuple[Layout, Timeline]:
    scorer = Scorer(problem)
    layout = scorer.layout(placements)
    if layout.excess:
        raise AscendError(f"The plan does not fit: {_overfull(problem, layout)}. Move nodes to another device.")
    if saturate_host:
        layout = scorer.layout(saturate(problem, layout))
    timeline = scorer.timeline(layout)
    if timeline.latency == inf:
        stuck = []
        for key in layout.parts:
            if key not in timeline.finish:
                first_node = placements[key][0][0]
                stuck.append(f"{key} (from {short_repr(problem.graph.names[first_node])})")
        named = join_names(stuck)
        raise AscendError(f"The partitions form a cycle, so these never start: {named}. Join or split those in it.")
    return layout, timeline


def _check_sizes(problem: Problem, needed: int, largest: int) -> None:
    """Refuse a graph that no plan can fit, before any search."""
    graph = problem.graph
    for node, name in enumerate(graph.names):
        least = graph.total_bytes[node]
        for source in graph.source_inputs[node]:
            least += graph.sources[source].total_bytes
        for one in graph.inputs[node]:
            least += min(graph.output_bytes[one], graph.total_bytes[one])
        if least > largest:
            raise AscendError(
                f"Node {short_repr(name)} needs {least:,} bytes with its inputs, {least - largest:,} more than "
                f"the largest device's {largest:,}. Split the node, or use a larger device."
            )
    available = sum(device.memory for device in problem.devices)
    if needed > available:
        raise AscendError(
            f"The graph needs {needed:,} bytes, {needed - available:,} more than all devices' {available:,}. "
            "Add devices."
        )


def _overfull(problem: Problem, layout: Layout) -> str:
    texts = []
    for device, used in zip(problem.devices, layout.used):
        if used > device.memory:
            texts.append(f"{device.name} holds {used:,} bytes, {used - device.memory:,} too many")
    return join_names(texts)


def _in_running_order(layout: Layout, timeline: Timeline) -> list[Placement]:
    waiting = dict.fromkeys(layout.parts, 0)
    for outgoing in timeline.transfers.values():
        for child, _size, _seconds in outgoing:
            waiting[child] += 1
    ready = [key for key, parents in waiting.items() if not parents]
    placements = layout.placements()
    ordered = []
    while ready:
        key = heapq.heappop(ready)
        ordered.append(placements[key])
        for child, _size, _seconds in timeline.transfers[key]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, child)
    return ordered


def _report(problem: Problem, layout: Layout, timeline: Timeline) -> dict[str, Any]:
    """The filter's result. The layout's keys must count from 0."""
    partitions = [_partition_report(problem, partition, devices) for partition, devices in layout.parts.values()]
    transfers = []
    for parent, outgoing in timeline.transfers.items():
        for child, size, seconds in outgoing:
            transfers.append({"from": parent, "to": child, "bytes": size, "latency_s": seconds})
    critical = _critical_partitions(timeline)
    critical_nodes = []
    for key in critical:
        for node in longest_path(problem.graph, layout.parts[key][0]):
            critical_nodes.append(problem.graph.names[node])
    return {
        "partitions": partitions,
        "transfers": transfers,
        "critical_path": {"partitions": critical, "nodes": critical_nodes},
        "latency_s": timeline.latency,
        "slowest_stage_s": max(partition["stage_s"] for partition in partitions),
        "devices": [_device_report(device, used) for device, used in zip(problem.devices, layout.used)],
    }


def _device_report(device: Device, used: int) -> dict[str, Any]:
    return {
        "name": device.name,
        "logical_id": device.logical_id,
        "available_mem_bytes": device.memory,
        "used_mem_bytes": used,
    }


def _partition_report(problem: Problem, partition: Partition, devices: tuple[int, ...]) -> dict[str, Any]:
    graph = problem.graph
    path = longest_path(graph, partition)
    return {
        "nodes": [graph.names[node] for node in partition.nodes],
        "devices": [problem.devices[device].logical_id for device in devices],
        "used_mem_bytes": partition.memory,
        "mem_latency_s": sum(graph.memory_s[node] for node in path),
        "compute_latency_s": sum(graph.compute_s[node] for node in path),
        "latency_s": partition.latency,
        "stage_s": stage_load(graph, partition, problem.rate),
    }


def _critical_partitions(timeline: Timeline) -> list[int]:
    """The chain of partitions that decides the plan's latency."""
    arrival: dict[int, tuple[float, int]] = {}
    for parent, outgoing in timeline.transfers.items():
        for child, _size, seconds in outgoing:
            arrival[child] = max(arrival.get(child, (0.0, -1)), (timeline.finish[parent] + seconds, parent))
    path = [max(reversed(timeline.finish), key=timeline.finish.__getitem__)]
    while path[-1] in arrival:
        path.append(arrival[path[-1]][1])
    return path[::-1]
