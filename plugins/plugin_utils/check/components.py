"""The connected parts of a graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def components(nodes: Iterable[T], edges: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In the order of `nodes`. An edge may pass through a node that is not among them."""
    parent: dict[T, T] = {}

    def root(node: T) -> T:
        while parent.setdefault(node, node) != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for one, other in edges:
        parent[root(one)] = root(other)
    parts: dict[T, list[T]] = {}
    for node in nodes:
        parts.setdefault(root(node), []).append(node)
    return list(parts.values())
