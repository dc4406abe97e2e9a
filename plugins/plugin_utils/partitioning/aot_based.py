"""Mode aot_based: reads the user's own plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import listed, shown
from . import given
from .devices import MAX_DEVICES
from .graph import Problem, Share
from .graph_reader import MAX_NODES, node_name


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
    for index, entry in enumerate(given.items(given.mapping(plan, "plan").get("partitions"), "partitions", MAX_NODES)):
        label = f"Partition {index}"
        written = given.items(given.mapping(entry, label).get("nodes"), f"{label}: nodes", MAX_NODES)
        names = [name for one in written if (name := node_name(one, f"{label}: a node")) not in sources]
        if not names:
            raise AscendError(f"{label} has no node that computes. Remove it.")
        for name in names:
            if unplaced.pop(name, None) is None:
                fault = "is already placed" if name in numbers else "is not in the graph"
                raise AscendError(f"{label} lists {shown(name)}, which {fault}. List each of the graph's nodes once.")
        shares.append((tuple(sorted(numbers[name] for name in names)), _devices(entry, label, positions)))
    if unplaced:
        raise AscendError(f"The plan leaves out {listed(map(shown, unplaced))}. Put each node in a partition.")
    return shares


def _devices(entry: Mapping[str, Any], label: str, positions: Mapping[int, int]) -> tuple[int, ...]:
    written = given.items(entry.get("devices"), f"{label}: devices", MAX_DEVICES)
    ids = [given.whole(one, f"{label}: a device") for one in written]
    if not ids or len(set(ids)) < len(ids) or not positions.keys() >= set(ids):
        raise AscendError(
            f"{label} is on the devices {shown(ids)}. Name one or more of {listed(positions)}, each once."
        )
    return tuple(positions[one] for one in ids)
