"""Topological orders. A cut of any of them into runs is a plan without cycles."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .graph import Graph


def orders(graph: Graph) -> list[tuple[int, ...]]:
    """The file's order, then depth-first ones, which keep a branch together and each weight beside its reader."""
    nodes = range(len(graph))
    sinks = [node for node in nodes if not graph.users[node]]
    roots = [node for node in nodes if not graph.inputs[node]]
    depth = [0] * len(graph)
    for node in nodes:
        depth[node] = 1 + max((depth[one] for one in graph.inputs[node]), default=0)
    deepest_first = [sorted(read, key=lambda one: -depth[one]) for read in (*graph.inputs, sinks)]
    found = [
        tuple(nodes),
        _post_order(deepest_first[-1], deepest_first),
        _post_order(sinks, graph.inputs),
        _post_order(sinks[::-1], [read[::-1] for read in graph.inputs]),
        _post_order(roots, graph.users)[::-1],
    ]
    return list(dict.fromkeys(found))


def _post_order(starts: Iterable[int], edges: Sequence[Sequence[int]]) -> tuple[int, ...]:
    order: list[int] = []
    seen = set()
    stack = [(-1, iter(starts))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(edges[node])))
                break
        else:
            order.append(stack.pop()[0])
    return tuple(order[:-1])
