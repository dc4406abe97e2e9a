"""A whole plan: its partitions on their devices, and when each runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .graph import Piece, Problem, Share, measure

# A change gives partitions, by key, new nodes and devices. One that is left without nodes goes.
Change = Mapping[int, Share]


@dataclass(frozen=True)
class Layout:
    """`owner` holds each node's key in `parts`, `used` each device's bytes, and `excess` the bytes that do not fit."""

    parts: dict[int, tuple[Piece, tuple[int, ...]]]
    owner: list[int]
    used: list[int]
    excess: int

    def shares(self) -> list[Share]:
        return [(piece.nodes, devices) for piece, devices in self.parts.values()]


@dataclass(frozen=True)
class Timeline:
    """`handovers` holds each partition's (child, bytes, seconds). `finish` lacks those in or after a cycle."""

    latency: float
    finish: dict[int, float]
    handovers: dict[int, list[tuple[int, int, float]]]


class Scorer:
    """Builds and times layouts. It counts its `work` in node visits, so that a search ends alike on every machine."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.work = 0
        self._memory = [device.memory for device in problem.devices]
        self._pieces: dict[tuple[int, ...], Piece] = {}
        self._visit = 1 + sum(map(len, problem.graph.inputs)) // (2 * len(problem.graph))

    def layout(self, shares: Iterable[Share]) -> Layout:
        empty = Layout({}, [0] * len(self.problem.graph), [0] * len(self._memory), 0)
        return self.changed(empty, dict(enumerate(shares)))

    def changed(self, layout: Layout, change: Change) -> Layout:
        parts, owner, used = layout.parts.copy(), layout.owner.copy(), layout.used.copy()
        for key, (nodes, devices) in change.items():
            if key in parts:
                piece, former = parts.pop(key)
                for device in former:
                    used[device] -= piece.memory
            if nodes:
                piece = self._pieces.get(nodes) or self._measure(nodes)
                parts[key] = (piece, devices)
                for device in devices:
                    used[device] += piece.memory
                for node in nodes:
                    owner[node] = key
                self.work += len(nodes) // 4
        excess = 0
        for taken, memory in zip(used, self._memory):
            if taken > memory:
                excess += taken - memory
        self.work += 25 + len(owner) // 50 + len(used) // 4
        return Layout(parts, owner, used, excess)

    def timeline(self, layout: Layout) -> Timeline:
        """Its latency is infinite if the partitions form a cycle."""
        graph, rate, parts, owner = self.problem.graph, self.problem.rate, layout.parts, layout.owner
        output = graph.output_bytes
        handovers: dict[int, list[tuple[int, int, float]]] = {key: [] for key in parts}
        waiting, ready = {}, []
        for key, (piece, devices) in parts.items():
            sizes: dict[int, int] = {}
            for node in piece.reads:
                parent = owner[node]
                sizes[parent] = sizes.get(parent, 0) + output[node]
            for parent, size in sizes.items():
                other, its_devices = parts[parent]
                if piece.sources:
                    for source in piece.sources & other.sources:
                        size += graph.sources[source].output_bytes
                handovers[parent].append((key, size, 0.0 if its_devices == devices else size / rate))
            waiting[key] = len(sizes)
            if not sizes:
                ready.append(key)
            self.work += 3 + len(piece.reads) + len(sizes)
        start = dict.fromkeys(parts, 0.0)
        finish = {}
        for key in ready:
            end = finish[key] = start[key] + parts[key][0].latency
            for child, _size, seconds in handovers[key]:
                if end + seconds > start[child]:
                    start[child] = end + seconds
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        return Timeline(max(finish.values()) if len(finish) == len(parts) else float("inf"), finish, handovers)

    def rank(self, layout: Layout) -> tuple[int, float, int]:
        """Lower is better: fitting comes first, then speed, then few partitions."""
        return layout.excess, self.timeline(layout).latency, len(layout.parts)

    def _measure(self, nodes: tuple[int, ...]) -> Piece:
        self.work += 6 + len(nodes) * self._visit
        piece = self._pieces[nodes] = measure(self.problem.graph, nodes)
        return piece


def moving(layout: Layout, nodes: Iterable[int], origin: int, target: int, devices: tuple[int, ...]) -> Change:
    """Nodes go from one partition to another, which may be new, and which is then on `devices`."""
    piece, its_devices = layout.parts[origin]
    leaving = set(nodes)
    present = layout.parts[target][0].nodes if target in layout.parts else ()
    return {
        origin: (tuple([node for node in piece.nodes if node not in leaving]), its_devices),
        target: (tuple(sorted([*present, *leaving])), devices),
    }


def swapping(layout: Layout, one: int, other: int) -> Change:
    """Two nodes of different partitions change places."""
    change = {}
    for leaving, coming in ((one, other), (other, one)):
        piece, devices = layout.parts[layout.owner[leaving]]
        change[layout.owner[leaving]] = (tuple(sorted([coming if n == leaving else n for n in piece.nodes])), devices)
    return change
