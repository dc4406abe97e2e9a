"""A whole plan: which partitions are on which devices (`Layout`), and when each one runs (`Timeline`)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .graph import Partition, Placement, Problem, measure

# New nodes and devices for some partitions, by key. A partition that is left without nodes is removed.
Change = Mapping[int, Placement]


@dataclass(frozen=True)
class Layout:
    """`owner` holds each node's key in `parts`, `used` each device's bytes, and `excess` the bytes that do not fit."""

    parts: dict[int, tuple[Partition, tuple[int, ...]]]
    owner: list[int]
    used: list[int]
    excess: int

    def placements(self) -> list[Placement]:
        return [(partition.nodes, devices) for partition, devices in self.parts.values()]


@dataclass(frozen=True)
class Timeline:
    """`transfers` holds each partition's (child, bytes, seconds). `finish` lacks those in or after a cycle."""

    latency: float
    finish: dict[int, float]
    transfers: dict[int, list[tuple[int, int, float]]]


class Scorer:
    """Builds and times layouts. It counts `work` in node visits, not time, so every machine finds the same plan."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.work = 0
        self._memory = [device.memory for device in problem.devices]
        self._measured: dict[tuple[int, ...], Partition] = {}
        self._visit = 1 + sum(map(len, problem.graph.inputs)) // (2 * len(problem.graph))

    def layout(self, placements: Iterable[Placement]) -> Layout:
        empty = Layout({}, [0] * len(self.problem.graph), [0] * len(self._memory), 0)
        return self.changed(empty, dict(enumerate(placements)))

    def changed(self, layout: Layout, change: Change) -> Layout:
        """A copy of the layout with the change applied."""
        parts = layout.parts.copy()
        owner = layout.owner.copy()
        used = layout.used.copy()
        for key, (nodes, devices) in change.items():
            if key in parts:
                partition, former = parts.pop(key)
                for device in former:
                    used[device] -= partition.memory
            if nodes:
                partition = self._measured.get(nodes) or self._measure(nodes)
                parts[key] = (partition, devices)
                for device in devices:
                    used[device] += partition.memory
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
        graph = self.problem.graph
        rate = self.problem.rate
        parts = layout.parts
        owner = layout.owner
        output = graph.output_bytes
        transfers: dict[int, list[tuple[int, int, float]]] = {key: [] for key in parts}
        waiting = {}
        ready = []
        for key, (partition, devices) in parts.items():
            sizes: dict[int, int] = {}
            for node in partition.reads:
                parent = owner[node]
                sizes[parent] = sizes.get(parent, 0) + output[node]
            for parent, size in sizes.items():
                other, its_devices = parts[parent]
                if partition.sources:
                    for source in partition.sources & other.sources:
                        size += graph.sources[source].output_bytes
                transfers[parent].append((key, size, 0.0 if its_devices == devices else size / rate))
            waiting[key] = len(sizes)
            if not sizes:
                ready.append(key)
            self.work += 3 + len(partition.reads) + len(sizes)
        start = dict.fromkeys(parts, 0.0)
        finish = {}
        for key in ready:
            end = finish[key] = start[key] + parts[key][0].latency
            for child, _size, seconds in transfers[key]:
                if end + seconds > start[child]:
                    start[child] = end + seconds
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        latency = max(finish.values()) if len(finish) == len(parts) else float("inf")
        return Timeline(latency, finish, transfers)

    def rank(self, layout: Layout) -> tuple[int, float, int]:
        """Lower is better: fitting comes first, then speed, then few partitions."""
        return layout.excess, self.timeline(layout).latency, len(layout.parts)

    def _measure(self, nodes: tuple[int, ...]) -> Partition:
        self.work += 6 + len(nodes) * self._visit
        partition = self._measured[nodes] = measure(self.problem.graph, nodes)
        return partition


def moving(layout: Layout, nodes: Iterable[int], origin: int, target: int, devices: tuple[int, ...]) -> Change:
    """The change that moves nodes to the partition `target`, which may be new, and puts that one on `devices`."""
    partition, its_devices = layout.parts[origin]
    leaving = set(nodes)
    present = layout.parts[target][0].nodes if target in layout.parts else ()
    return {
        origin: (tuple([node for node in partition.nodes if node not in leaving]), its_devices),
        target: (tuple(sorted([*present, *leaving])), devices),
    }


def swapping(layout: Layout, one: int, other: int) -> Change:
    """The change that swaps two nodes of different partitions."""
    change = {}
    for leaving, coming in ((one, other), (other, one)):
        partition, devices = layout.parts[layout.owner[leaving]]
        nodes = [*partition.nodes, coming]
        nodes.remove(leaving)
        change[layout.owner[leaving]] = (tuple(sorted(nodes)), devices)
    return change
