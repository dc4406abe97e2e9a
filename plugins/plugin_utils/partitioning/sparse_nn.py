"""Mode sparse_nn: spreads the embeddings over the devices, and copies the rest onto each of them."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils.errors import AscendError
from ..findings import shown
from .graph import Graph, Problem, Share
from .pieces import measure


def spread_embeddings(problem: Problem) -> list[Share]:
    graph = problem.graph
    if not any(graph.is_embedding):
        raise AscendError("sparse_nn needs a node whose op is embedding, and the graph has none. Use cost_aware.")
    levels = _levels(graph)
    dense: dict[int, list[int]] = defaultdict(list)
    alone = {}
    for node, level in enumerate(levels):
        if graph.is_embedding[node]:
            alone[node] = measure(graph, (node,)).memory
        else:
            dense[level].append(node)
    copied = sum(measure(graph, tuple(nodes)).memory for nodes in dense.values())
    free = [device.memory - copied for device in problem.devices]
    tables: dict[tuple[int, int], list[int]] = defaultdict(list)
    held: dict[tuple[int, int], set[int]] = defaultdict(set)
    for node in sorted(alone, key=lambda one: -alone[one]):
        for device, room in enumerate(free):
            place = (device, levels[node])
            shared = held[place].intersection(graph.source_inputs[node])
            needed = alone[node] - sum(graph.sources[one].total_bytes for one in shared)
            if needed <= room:
                free[device] -= needed
                tables[place].append(node)
                held[place].update(graph.source_inputs[node])
                break
        else:
            raise AscendError(
                f"sparse_nn copies {copied:,} bytes of dense nodes onto each device, and the embedding "
                f"{shown(graph.names[node])} then lacks {alone[node] - max(free):,} bytes. Use cost_aware."
            )
    in_use = tuple(sorted({device for device, _level in tables}))
    shares: list[Share] = [(tuple(sorted(nodes)), (device,)) for (device, _level), nodes in tables.items()]
    return shares + [(tuple(nodes), in_use) for nodes in dense.values()]


def _levels(graph: Graph) -> list[int]:
    """Counted from the outputs. Only two dense nodes can share a level and an edge, so no grouping makes a cycle."""
    levels = [0] * len(graph)
    for node in reversed(range(len(graph))):
        embedding = graph.is_embedding[node]
        lowest = max((levels[user] + embedding for user in graph.users[node]), default=0)
        levels[node] = lowest + (lowest + embedding) % 2
    return levels
