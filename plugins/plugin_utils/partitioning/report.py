"""A plan with its scores, as the filter returns it."""

from __future__ import annotations

from typing import Any

from .graph import Problem
from .layout import Layout, Timeline
from .pieces import Piece, longest_path, stage_load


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
