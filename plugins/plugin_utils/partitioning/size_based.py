"""Mode size_based: fills one device after another."""

from __future__ import annotations

from .graph import Problem, Share
from .pieces import measure


def fill(problem: Problem) -> list[Share]:
    """A node for which no device has room goes to the emptiest, so the caller must check that the plan fits."""
    graph = problem.graph
    free = [device.memory for device in problem.devices]
    unused = list(range(len(free)))
    shares: list[Share] = []
    node = 0
    while node < len(graph):
        alone = measure(graph, (node,)).memory
        device = next((one for one in unused if free[one] >= alone), None)
        if device is None:
            break
        unused.remove(device)
        end, taken = _longest_run(problem, node, free[device])
        free[device] -= taken
        shares.append((tuple(range(node, end)), (device,)))
        node = end
    for leftover in range(node, len(graph)):
        alone = measure(graph, (leftover,)).memory
        room = min((left for left in free if left >= alone), default=max(free))
        device = free.index(room)
        free[device] -= alone
        shares.append(((leftover,), (device,)))
    return shares


def _longest_run(problem: Problem, first: int, room: int) -> tuple[int, int]:
    graph = problem.graph
    held: set[int] = set()
    taken = 0
    for node in range(first, len(graph)):
        more = graph.total_bytes[node] + sum(graph.output_bytes[one] for one in graph.inputs[node] if one < first)
        more += sum(graph.sources[one].total_bytes for one in graph.source_inputs[node] if one not in held)
        if taken + more > room:
            return node, taken
        taken += more
        held.update(graph.source_inputs[node])
    return len(graph), taken
