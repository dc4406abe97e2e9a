"""The graph and the devices to partition it over, and the memory and time of one partition."""

from __future__ import annotations

from dataclasses import dataclass

# A partition's nodes, in rising order, and its devices, as positions in the list of devices.
Placement = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Source:
    """An input or a constant. It belongs to no partition, and takes memory in each one that reads it."""

    name: str
    output_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Graph:
    """The computing nodes, numbered so that each comes after its inputs.

    Each property is a tuple indexed by that number, which is faster to search than an object for each node.
    """

    names: tuple[str, ...]
    is_embedding: tuple[bool, ...]
    inputs: tuple[tuple[int, ...], ...]
    users: tuple[tuple[int, ...], ...]
    source_inputs: tuple[tuple[int, ...], ...]
    output_bytes: tuple[int, ...]
    total_bytes: tuple[int, ...]
    memory_s: tuple[float, ...]
    compute_s: tuple[float, ...]
    overall_s: tuple[float, ...]
    sources: tuple[Source, ...]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Device:
    """`memory` is the bytes that are available."""

    name: str
    logical_id: int
    memory: int


@dataclass(frozen=True)
class Problem:
    """`rate` is in bytes a second, between any two devices."""

    graph: Graph
    devices: tuple[Device, ...]
    rate: float


@dataclass(frozen=True)
class Partition:
    """A set of nodes that run together. `reads` has the computing nodes outside it whose output it needs."""

    nodes: tuple[int, ...]
    memory: int
    latency: float
    reads: tuple[int, ...]
    sources: frozenset[int]


def measure(graph: Graph, nodes: tuple[int, ...]) -> Partition:
    """Compute the memory and latency of these nodes as one partition."""
    inputs = graph.inputs
    output = graph.output_bytes
    total = graph.total_bytes
    overall = graph.overall_s
    finish: dict[int, float] = {}
    reads: list[int] = []
    sources: list[int] = []
    memory = 0
    for node in nodes:
        start = 0.0
        for one in inputs[node]:
            if one not in finish:
                # Once for each node that reads it, as torch counts.
                memory += output[one]
                reads.append(one)
            elif finish[one] > start:
                start = finish[one]
        finish[node] = start + overall[node]
        memory += total[node]
        sources += graph.source_inputs[node]
    distinct = frozenset(sources)
    for source in distinct:
        memory += graph.sources[source].total_bytes
    return Partition(nodes, memory, max(finish.values()), tuple(set(reads)), distinct)


def longest_path(graph: Graph, partition: Partition) -> list[int]:
    """The chain of nodes that decides the partition's latency."""
    finish: dict[int, float] = {}
    previous: dict[int, int] = {}
    for node in partition.nodes:
        start = 0.0
        for one in graph.inputs[node]:
            if one in finish and (node not in previous or finish[one] > start):
                previous[node] = one
                start = finish[one]
        finish[node] = start + graph.overall_s[node]
    path = [max(reversed(partition.nodes), key=finish.__getitem__)]
    while path[-1] in previous:
        path.append(previous[path[-1]])
    return path[::-1]


def stage_load(graph: Graph, partition: Partition, rate: float) -> float:
    """A partition's time as a pipeline stage: every node in turn, plus each tensor that enters or leaves."""
    inside = set(partition.nodes)
    leaving = [node for node in partition.nodes if not inside.issuperset(graph.users[node])]
    moved = sum(graph.output_bytes[node] for node in (*partition.reads, *leaving))
    return sum(graph.overall_s[node] for node in partition.nodes) + moved / rate
