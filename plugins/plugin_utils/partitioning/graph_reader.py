"""Reads the nodes of schemas/graph.json. It checks them itself: jsonschema would take longer than any mode."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import listed, shown, suggestion
from ..plain import plain
from . import given
from .graph import Graph, Source

MAX_NODES = 50_000
MAX_EDGES = 250_000

_SOURCES = ("placeholder", "get_attr")
_OPS = ("call", "embedding", *_SOURCES)
_KEYS = ("name", "op", "inputs", "output_bytes", "total_bytes", "mem_latency_s", "compute_latency_s")


@dataclass(frozen=True)
class _Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    output_bytes: int
    total_bytes: int
    memory_s: float
    compute_s: float


def read_graph(entries: Any) -> Graph:
    nodes: dict[str, _Node] = {}
    edges = 0
    for position, entry in enumerate(given.items(entries, "The graph's nodes", MAX_NODES), 1):
        node = _node(given.mapping(entry, f"Node {position}"), position)
        if nodes.setdefault(node.name, node) is not node:
            raise AscendError(f"Two nodes are named {shown(node.name)}. Give each its own name.")
        edges += len(node.inputs)
        if edges > MAX_EDGES:
            raise AscendError(f"The graph has more than the limit of {MAX_EDGES:,} edges. Export larger modules whole.")
    calls = [node for node in _inputs_first(nodes) if node.op not in _SOURCES]
    if not calls:
        raise AscendError("The graph has no node that computes. Add one whose op is call or embedding.")
    return _numbered(calls, [node for node in nodes.values() if node.op in _SOURCES])


def node_name(value: Any, label: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)) or value == "":
        raise AscendError(f"{label} is {shown(value)}. A node's name is text.")
    return str(plain(value if isinstance(value, str) else given.whole(value, label)))


def _node(entry: Mapping[str, Any], position: int) -> _Node:
    name = node_name(entry.get("name"), f"The name of node {position}")
    try:
        given.mapping(entry, "it", _KEYS)
        inputs = given.items(entry.get("inputs", []), "inputs", MAX_EDGES)
        node = _Node(
            name,
            given.word(entry.get("op", "call"), "op", _OPS),
            tuple(dict.fromkeys(node_name(one, "an input") for one in inputs)),
            given.whole(entry.get("output_bytes"), "output_bytes"),
            given.whole(entry.get("total_bytes"), "total_bytes"),
            given.number(entry.get("mem_latency_s", 0), "mem_latency_s"),
            given.number(entry.get("compute_latency_s", 0), "compute_latency_s"),
        )
    except AscendError as failure:
        raise AscendError(f"Node {shown(name)}: {failure}") from None
    if node.inputs and node.op in _SOURCES:
        raise AscendError(f"Node {shown(name)} is a {node.op}, but has inputs. Remove them, or make its op call.")
    return node


def _inputs_first(nodes: Mapping[str, _Node]) -> list[_Node]:
    """The file's own order, as far as that allows."""
    written = list(nodes.values())
    users: dict[str, list[int]] = {name: [] for name in nodes}
    for position, node in enumerate(written):
        for name in node.inputs:
            if name not in users:
                fix = f"{suggestion(name, list(nodes)[:2000])}Add that node, or correct the name."
                raise AscendError(f"Node {shown(node.name)} reads {shown(name)}, which is not in the graph. {fix}")
            users[name].append(position)
    waiting = [len(node.inputs) for node in written]
    # Sources go first, so that where they are written has no effect on the order of the others.
    ready = sorted((node.op not in _SOURCES, n) for n, node in enumerate(written) if not node.inputs)
    ordered = []
    while ready:
        ordered.append(written[heapq.heappop(ready)[1]])
        for user in users[ordered[-1].name]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, (True, user))
    if len(ordered) < len(written):
        cycle = _cycle({node.name: node for node, left in zip(written, waiting) if left})
        raise AscendError(f"The graph has a cycle through {listed(map(shown, cycle))}. Remove one of its inputs.")
    return ordered


def _cycle(stuck: Mapping[str, _Node]) -> list[str]:
    trail: dict[str, int] = {}
    name = next(iter(stuck))
    while name not in trail:
        trail[name] = len(trail)
        name = next(one for one in stuck[name].inputs if one in stuck)
    return list(trail)[trail[name] :]


def _numbered(calls: list[_Node], sources: list[_Node]) -> Graph:
    call_number = {node.name: n for n, node in enumerate(calls)}
    source_number = {node.name: n for n, node in enumerate(sources)}
    inputs = tuple(tuple(call_number[name] for name in node.inputs if name in call_number) for node in calls)
    users: list[list[int]] = [[] for _node in calls]
    for user, read in enumerate(inputs):
        for node in read:
            users[node].append(user)
    return Graph(
        names=tuple(call_number),
        is_embedding=tuple(node.op == "embedding" for node in calls),
        inputs=inputs,
        users=tuple(map(tuple, users)),
        source_inputs=tuple(tuple(source_number[n] for n in node.inputs if n in source_number) for node in calls),
        output_bytes=tuple(node.output_bytes for node in calls),
        total_bytes=tuple(node.total_bytes for node in calls),
        memory_s=tuple(node.memory_s for node in calls),
        compute_s=tuple(node.compute_s for node in calls),
        overall_s=tuple(max(node.memory_s, node.compute_s) for node in calls),
        sources=tuple(Source(node.name, node.output_bytes, node.total_bytes) for node in sources),
    )
