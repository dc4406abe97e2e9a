"""What is partitioned, over what, and what a set of nodes costs as one partition."""

from __future__ import annotations

from dataclasses import dataclass

# A partition's nodes, in rising order, and its devices, as positions in the list of devices.
Share = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Source:
    """An input or a constant. It belongs to no partition, and joins each one that reads it."""

    name: str
    output_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Graph:
    """The computing nodes, numbered so that each follows its inputs. One column a property keeps the searches fast."""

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
class Piece:
    """`reads` holds the computing nodes outside it whose output it needs."""

    nodes: tuple[int, ...]
    memory: int
    latency: float
    reads: tuple[int, ...]
    sources: frozenset[int]


def measure(graph: Graph, nodes: tuple[int, ...]) -> Piece:
    inputs, output, total, overall = graph.inputs, graph.output_bytes, graph.total_bytes, graph.overall_s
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
    return Piece(nodes, memory, max(finish.values()), tuple(set(reads)), distinct)


def longest_path(graph: Graph, piece: Piece) -> list[int]:
    finish: dict[int, float] = {}
    before: dict[int, int | None] = {}
    for node in piece.nodes:
        latest = max((one for one in graph.inputs[node] if one in finish), key=finish.__getitem__, default=None)
        before[node] = latest
        finish[node] = (0.0 if latest is None else finish[latest]) + graph.overall_s[node]
    path = [max(reversed(piece.nodes), key=finish.__getitem__)]
    while (earlier := before[path[-1]]) is not None:
        path.append(earlier)
    return path[::-1]


def stage_load(graph: Graph, piece: Piece, rate: float) -> float:
    """Its time as a pipeline's stage: every node in turn, and each tensor that enters or leaves."""
    inside = set(piece.nodes)
    leaving = [node for node in piece.nodes if not inside.issuperset(graph.users[node])]
    moved = sum(graph.output_bytes[node] for node in (*piece.reads, *leaving))
    return sum(graph.overall_s[node] for node in piece.nodes) + moved / rate
