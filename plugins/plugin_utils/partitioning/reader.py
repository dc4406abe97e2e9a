"""Reads a graph, the devices to partition it over, and the user's own plan."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import join_names, short_repr, suggestion
from ..options import plain, read_choice, read_integer, read_list, read_mapping, read_number
from ..stored_facts import read_named_facts
from .graph import Device, Graph, Problem, Share, Source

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
    for position, entry in enumerate(read_list(entries, "The graph's nodes", MAX_NODES), 1):
        node = _node(read_mapping(entry, f"Node {position}"), position)
        if nodes.setdefault(node.name, node) is not node:
            raise AscendError(f"Two nodes are named {short_repr(node.name)}. Give each its own name.")
        edges += len(node.inputs)
        if edges > MAX_EDGES:
            raise AscendError(f"The graph has more than the limit of {MAX_EDGES:,} edges. Export larger modules whole.")
    calls = [node for node in _inputs_first(nodes) if node.op not in _SOURCES]
    if not calls:
        raise AscendError("The graph has no node that computes. Add one whose op is call or embedding.")
    return _numbered(calls, [node for node in nodes.values() if node.op in _SOURCES])


def node_name(value: Any, label: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)) or value == "":
        raise AscendError(f"{label} is {short_repr(value)}. A node's name is text.")
    return str(plain(value if isinstance(value, str) else read_integer(value, label)))


def _node(entry: Mapping[str, Any], position: int) -> _Node:
    name = node_name(entry.get("name"), f"The name of node {position}")
    try:
        read_mapping(entry, "it", _KEYS)
        inputs = read_list(entry.get("inputs", []), "inputs", MAX_EDGES)
        node = _Node(
            name,
            read_choice(entry.get("op", "call"), "op", _OPS),
            tuple(dict.fromkeys(node_name(one, "an input") for one in inputs)),
            read_integer(entry.get("output_bytes"), "output_bytes"),
            read_integer(entry.get("total_bytes"), "total_bytes"),
            read_number(entry.get("mem_latency_s", 0), "mem_latency_s"),
            read_number(entry.get("compute_latency_s", 0), "compute_latency_s"),
        )
    except AscendError as failure:
        raise AscendError(f"Node {short_repr(name)}: {failure}") from None
    if node.inputs and node.op in _SOURCES:
        raise AscendError(f"Node {short_repr(name)} is a {node.op}, but has inputs. Remove them, or make its op call.")
    return node


def _inputs_first(nodes: Mapping[str, _Node]) -> list[_Node]:
    """The file's own order, as far as that allows."""
    written = list(nodes.values())
    users: dict[str, list[int]] = {name: [] for name in nodes}
    for position, node in enumerate(written):
        for name in node.inputs:
            if name not in users:
                fix = f"{suggestion(name, list(nodes)[:2000])}Add that node, or correct the name."
                raise AscendError(
                    f"Node {short_repr(node.name)} reads {short_repr(name)}, which is not in the graph. {fix}"
                )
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
        raise AscendError(
            f"The graph has a cycle through {join_names(map(short_repr, cycle))}. Remove one of its inputs."
        )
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


MAX_DEVICES = 256


def listed_devices(entries: Any) -> tuple[Device, ...]:
    devices: dict[int, Device] = {}
    for position, entry in enumerate(read_list(entries, "devices", MAX_DEVICES)):
        label = f"devices[{position}]"
        read_mapping(entry, label, ("name", "available_mem_bytes", "logical_id"))
        logical_id = read_integer(entry.get("logical_id", position), f"{label}.logical_id")
        if logical_id in devices:
            raise AscendError(f"Two devices have the logical_id {logical_id}. Give each its own.")
        memory = read_integer(entry.get("available_mem_bytes"), f"{label}.available_mem_bytes")
        name = entry.get("name")
        devices[logical_id] = Device(
            plain(name) if isinstance(name, str) else f"device{logical_id}", logical_id, memory
        )
    if not devices:
        raise AscendError("devices is empty. List at least one, or pass facts=ansible_facts.ascend.")
    return tuple(devices.values())


def discovered_devices(facts: Any) -> tuple[Device, ...]:
    devices: list[Device] = []
    for name, server in read_named_facts(facts).items():
        for npu in server.devices:
            if npu.memory_total_mb is None or npu.memory_used_mb is None:
                fix = "See 'unknown' in its facts, or list the devices."
                raise AscendError(f"{name}: the free memory of NPU {npu.physical_id} is unknown. {fix}")
            free = max(npu.memory_total_mb - npu.memory_used_mb, 0) * 2**20
            devices.append(Device(f"{name}:npu{npu.physical_id}", len(devices), free))
    if not 0 < len(devices) <= MAX_DEVICES:
        raise AscendError(f"The facts hold {len(devices)} NPUs. Pass those of servers with 1 to {MAX_DEVICES} in all.")
    return tuple(devices)


def read_plan(problem: Problem, plan: Any) -> list[Share]:
    """Takes what the filter returns, too: other keys are passed over."""
    if plan is None:
        raise AscendError("aot_based needs a plan. Pass plan={'partitions': [{'nodes': [...], 'devices': [0]}]}.")
    graph = problem.graph
    numbers = {name: node for node, name in enumerate(graph.names)}
    sources = {source.name for source in graph.sources}
    positions = {device.logical_id: n for n, device in enumerate(problem.devices)}
    unplaced = dict(numbers)
    shares: list[Share] = []
    for index, entry in enumerate(read_list(read_mapping(plan, "plan").get("partitions"), "partitions", MAX_NODES)):
        label = f"Partition {index}"
        written = read_list(read_mapping(entry, label).get("nodes"), f"{label}: nodes", MAX_NODES)
        names = [name for one in written if (name := node_name(one, f"{label}: a node")) not in sources]
        if not names:
            raise AscendError(f"{label} has no node that computes. Remove it.")
        for name in names:
            if unplaced.pop(name, None) is None:
                fault = "is already placed" if name in numbers else "is not in the graph"
                raise AscendError(
                    f"{label} lists {short_repr(name)}, which {fault}. List each of the graph's nodes once."
                )
        shares.append((tuple(sorted(numbers[name] for name in names)), _devices(entry, label, positions)))
    if unplaced:
        raise AscendError(f"The plan leaves out {join_names(map(short_repr, unplaced))}. Put each node in a partition.")
    return shares


def _devices(entry: Mapping[str, Any], label: str, positions: Mapping[int, int]) -> tuple[int, ...]:
    written = read_list(entry.get("devices"), f"{label}: devices", MAX_DEVICES)
    ids = [read_integer(one, f"{label}: a device") for one in written]
    if not ids or len(set(ids)) < len(ids) or not positions.keys() >= set(ids):
        raise AscendError(
            f"{label} is on the devices {short_repr(ids)}. Name one or more of {join_names(positions)}, each once."
        )
    return tuple(positions[one] for one in ids)
