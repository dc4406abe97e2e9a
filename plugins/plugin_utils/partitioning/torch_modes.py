"""The modes that torch.fx's partitioner has too: size_based, sparse_nn, kl_based and saturate_host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from ...module_utils.errors import AscendError
from ..findings import short_repr
from .graph import Graph, Placement, Problem, measure
from .layout import Change, Layout, Scorer, moving, swapping

# How many moves in a row may bring no gain. A cut often has to cross a wide part to reach a narrower one.
_PATIENCE = 8


def fill(problem: Problem) -> list[Placement]:
    """Mode size_based: fill one device after another.

    A node for which no device has room goes to the emptiest, so the caller must check that the plan fits.
    """
    graph = problem.graph
    free = [device.memory for device in problem.devices]
    unused = list(range(len(free)))
    placements: list[Placement] = []
    node = 0
    while node < len(graph):
        alone = measure(graph, (node,)).memory
        large_enough = [device for device in unused if free[device] >= alone]
        if not large_enough:
            break
        device = large_enough[0]
        unused.remove(device)
        end, taken = _longest_run(problem, node, free[device])
        free[device] -= taken
        placements.append((tuple(range(node, end)), (device,)))
        node = end
    for leftover in range(node, len(graph)):
        alone = measure(graph, (leftover,)).memory
        room = min((left for left in free if left >= alone), default=max(free))
        device = free.index(room)
        free[device] -= alone
        placements.append(((leftover,), (device,)))
    return placements


def spread_embeddings(problem: Problem) -> list[Placement]:
    """Mode sparse_nn: spread the embeddings over the devices, and copy the other nodes onto each of those."""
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
    loaded_sources: dict[tuple[int, int], set[int]] = defaultdict(set)
    for node in sorted(alone, key=lambda one: -alone[one]):
        for device, room in enumerate(free):
            place = (device, levels[node])
            shared = loaded_sources[place].intersection(graph.source_inputs[node])
            needed = alone[node] - sum(graph.sources[one].total_bytes for one in shared)
            if needed <= room:
                free[device] -= needed
                tables[place].append(node)
                loaded_sources[place].update(graph.source_inputs[node])
                break
        else:
            raise AscendError(
                f"sparse_nn copies {copied:,} bytes of dense nodes onto each device, and the embedding "
                f"{short_repr(graph.names[node])} then lacks {alone[node] - max(free):,} bytes. Use cost_aware."
            )
    in_use = tuple(sorted({device for device, _level in tables}))
    placements: list[Placement] = []
    for (device, _level), nodes in tables.items():
        placements.append((tuple(sorted(nodes)), (device,)))
    for nodes in dense.values():
        placements.append((tuple(nodes), in_use))
    return placements


def refine(scorer: Scorer, start: Layout) -> Layout:
    """Mode kl_based: move and swap nodes while the plan improves. The work is linear in the size of the graph."""
    limit = scorer.work + 12_000 + 80 * len(start.owner)
    best = start
    best_rank = scorer.rank(start)
    while True:
        for trial in _trials(scorer, best):
            if trial.excess <= best.excess:
                rank = scorer.rank(trial)
                if rank[1] < inf and rank < best_rank:
                    best, best_rank = trial, rank
                    break
            if scorer.work > limit:
                return best
        else:
            return best
        if scorer.work > limit:
            return best


def saturate(problem: Problem, layout: Layout) -> list[Placement]:
    """Option saturate_host: copy the whole plan onto idle devices, as many times as it fits."""
    in_use: set[int] = set()
    for _nodes, devices in layout.placements():
        in_use.update(devices)
    idle = sorted(set(range(len(problem.devices))) - in_use, key=lambda n: (problem.devices[n].memory, n))
    copies: list[tuple[int, int]] = []
    while one_copy := _take_idle_devices(problem, layout, sorted(in_use), idle):
        copies += one_copy

    placements: list[Placement] = []
    for nodes, devices in layout.placements():
        added = [copy for original, copy in copies if original in devices]
        placements.append((nodes, (*devices, *added)))
    return placements


def _take_idle_devices(problem: Problem, layout: Layout, in_use: list[int], idle: list[int]) -> list[tuple[int, int]]:
    """Pair each device in use with a large enough one, which leaves `idle`. Empty unless every device gets one."""
    pairs = []
    for original in in_use:
        for device in idle:
            if problem.devices[device].memory >= layout.used[original]:
                idle.remove(device)
                pairs.append((original, device))
                break
        else:
            return []
    return pairs


def _longest_run(problem: Problem, first: int, room: int) -> tuple[int, int]:
    """The end and the bytes of the longest run of nodes from `first` that fits."""
    graph = problem.graph
    loaded_sources: set[int] = set()
    taken = 0
    for node in range(first, len(graph)):
        more = graph.total_bytes[node]
        for one in graph.inputs[node]:
            if one < first:
                more += graph.output_bytes[one]
        for source in graph.source_inputs[node]:
            if source not in loaded_sources:
                more += graph.sources[source].total_bytes
        if taken + more > room:
            return node, taken
        taken += more
        loaded_sources.update(graph.source_inputs[node])
    return len(graph), taken


def _levels(graph: Graph) -> list[int]:
    """Each node's level, counted from the outputs: odd for embeddings, and even for dense nodes.

    An edge within one level joins two dense nodes, so grouping by level makes no cycle.
    """
    levels = [0] * len(graph)
    for node in reversed(range(len(graph))):
        embedding = graph.is_embedding[node]
        lowest = 0
        for user in graph.users[node]:
            lowest = max(lowest, levels[user] + embedding)
        levels[node] = lowest + (lowest + embedding) % 2
    return levels


def _trials(scorer: Scorer, layout: Layout) -> Iterator[Layout]:
    """Layouts near this one. The most promising come first, because a large graph has too many to try."""
    for target, (partition, _devices) in layout.parts.items():
        for origin in sorted({layout.owner[node] for node in partition.reads}):
            yield from _shift_cut(scorer, layout, origin, target)
            yield from _shift_cut(scorer, layout, target, origin)
    for change in _wider_changes(scorer, layout):
        yield scorer.changed(layout, change)


def _shift_cut(scorer: Scorer, layout: Layout, origin: int, target: int) -> Iterator[Layout]:
    """Moves node after node across one cut: each time the best, even if the plan gets worse."""
    allowed_excess = layout.excess
    devices = layout.parts[target][1]
    for _step in range(_PATIENCE):
        if origin not in layout.parts:
            return
        best = None
        best_rank = None
        for node in _border(scorer.problem.graph, layout, origin, target):
            trial = scorer.changed(layout, moving(layout, [node], origin, target, devices))
            yield trial
            if trial.excess <= allowed_excess:
                rank = scorer.rank(trial)
                if rank[1] < inf and (best_rank is None or rank < best_rank):
                    best, best_rank = trial, rank
        if best is None:
            return
        layout = best


def _border(graph: Graph, layout: Layout, origin: int, target: int) -> list[int]:
    """The nodes of the partition `origin` that have an edge to or from the partition `target`."""
    owner = layout.owner
    border = set()
    for node in layout.parts[target][0].reads:
        if owner[node] == origin:
            border.add(node)
    for node in layout.parts[origin][0].reads:
        if owner[node] == target:
            for user in graph.users[node]:
                if owner[user] == origin:
                    border.add(user)
    return sorted(border)


def _wider_changes(scorer: Scorer, layout: Layout) -> Iterator[Change]:
    """Any partition to any device, any node to any partition, and any two nodes for each other."""
    owner = layout.owner
    for key, (partition, devices) in layout.parts.items():
        for device in range(len(layout.used)):
            if devices != (device,):
                yield {key: (partition.nodes, (device,))}
    for node, origin in enumerate(owner):
        for target, (_piece, devices) in layout.parts.items():
            if target != origin:
                yield moving(layout, [node], origin, target, devices)
    for distance in range(1, len(owner)):
        scorer.work += len(owner) // 4
        for node in range(len(owner) - distance):
            if owner[node] != owner[node + distance]:
                yield swapping(layout, node, node + distance)
