"""The modes that torch.fx's partitioner has too: size_based, sparse_nn, kl_based and saturate_host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from ...module_utils.errors import AscendError
from ..findings import short_repr
from .graph import Graph, Problem, Share, measure
from .layout import Change, Layout, Scorer, moving, swapping


def fill(problem: Problem) -> list[Share]:
    """A node for which no device has room goes to the emptiest, so the caller must check that the plan fits."""
    graph = problem.graph
    free = [device.memory for device in problem.devices]
    unused = list(range(len(free)))
    shares: list[Share] = []
    node = 0
    while node < len(graph):
        alone = measure(graph, (node,)).memory
        device = next((one for one in unused if free[one] >= alone), None)
        if device is None:
            break
        unused.remove(device)
        end, taken = _longest_run(problem, node, free[device])
        free[device] -= taken
        shares.append((tuple(range(node, end)), (device,)))
        node = end
    for leftover in range(node, len(graph)):
        alone = measure(graph, (leftover,)).memory
        room = min((left for left in free if left >= alone), default=max(free))
        device = free.index(room)
        free[device] -= alone
        shares.append(((leftover,), (device,)))
    return shares


def _longest_run(problem: Problem, first: int, room: int) -> tuple[int, int]:
    graph = problem.graph
    held: set[int] = set()
    taken = 0
    for node in range(first, len(graph)):
        more = graph.total_bytes[node] + sum(graph.output_bytes[one] for one in graph.inputs[node] if one < first)
        more += sum(graph.sources[one].total_bytes for one in graph.source_inputs[node] if one not in held)
        if taken + more > room:
            return node, taken
        taken += more
        held.update(graph.source_inputs[node])
    return len(graph), taken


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
                f"{short_repr(graph.names[node])} then lacks {alone[node] - max(free):,} bytes. Use cost_aware."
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


# How many moves in a row may bring nothing. A cut often has to cross a wide part to reach a narrower one.
_PATIENCE = 8


def refine(scorer: Scorer, start: Layout) -> Layout:
    """Never returns a worse plan. Its work is linear in the graph."""
    limit = scorer.work + 12_000 + 80 * len(start.owner)
    best, best_rank = start, scorer.rank(start)
    while True:
        for trial in _trials(scorer, best):
            if trial.excess <= best.excess and (rank := scorer.rank(trial))[1] < inf and rank < best_rank:
                best, best_rank = trial, rank
                break
            if scorer.work > limit:
                return best
        else:
            return best
        if scorer.work > limit:
            return best


def _trials(scorer: Scorer, layout: Layout) -> Iterator[Layout]:
    """The likeliest first, since in a large graph the work runs out long before the trials do."""
    for target, (piece, _devices) in layout.parts.items():
        for origin in sorted({layout.owner[node] for node in piece.reads}):
            yield from _shift_cut(scorer, layout, origin, target)
            yield from _shift_cut(scorer, layout, target, origin)
    for change in _wider_changes(scorer, layout):
        yield scorer.changed(layout, change)


def _shift_cut(scorer: Scorer, layout: Layout, origin: int, target: int) -> Iterator[Layout]:
    """Moves node after node across one cut: each time the best, even if it is for the worse."""
    graph, allowed, devices = scorer.problem.graph, layout.excess, layout.parts[target][1]
    for _step in range(_PATIENCE):
        if origin not in layout.parts:
            return
        here, there, owner = layout.parts[origin][0], layout.parts[target][0], layout.owner
        border = {node for node in there.reads if owner[node] == origin}
        border.update(
            n for node in here.reads if owner[node] == target for n in graph.users[node] if owner[n] == origin
        )
        tried: list[tuple[tuple[int, float, int], Layout]] = []
        for node in sorted(border):
            trial = scorer.changed(layout, moving(layout, [node], origin, target, devices))
            yield trial
            if trial.excess <= allowed and (rank := scorer.rank(trial))[1] < inf and (not tried or rank < tried[0][0]):
                tried = [(rank, trial)]
        if not tried:
            return
        layout = tried[0][1]


def _wider_changes(scorer: Scorer, layout: Layout) -> Iterator[Change]:
    """Any partition to any device, any node to any partition, and any two nodes for each other."""
    owner = layout.owner
    for key, (piece, devices) in layout.parts.items():
        for device in range(len(layout.used)):
            if devices != (device,):
                yield {key: (piece.nodes, (device,))}
    for node, origin in enumerate(owner):
        for target, (_piece, devices) in layout.parts.items():
            if target != origin:
                yield moving(layout, [node], origin, target, devices)
    for distance in range(1, len(owner)):
        scorer.work += len(owner) // 4
        for node in range(len(owner) - distance):
            if owner[node] != owner[node + distance]:
                yield swapping(layout, node, node + distance)


def saturate(problem: Problem, layout: Layout) -> list[Share]:
    busy = sorted({device for _nodes, devices in layout.shares() for device in devices})
    idle = sorted(set(range(len(problem.devices))).difference(busy), key=lambda n: (problem.devices[n].memory, n))
    copies: list[tuple[int, int]] = []
    while True:
        one_copy = []
        for original in busy:
            spare = next((n for n in idle if problem.devices[n].memory >= layout.used[original]), None)
            if spare is None:
                return [
                    (nodes, (*devices, *(copy for source, copy in copies if source in devices)))
                    for nodes, devices in layout.shares()
                ]
            idle.remove(spare)
            one_copy.append((original, spare))
        copies += one_copy
