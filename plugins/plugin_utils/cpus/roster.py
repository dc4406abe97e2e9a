"""Lists all NPUs of a host in the order in which they take CPUs, those that a container cannot see included."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ...module_utils.facts import Facts


@dataclass(frozen=True)
class Taker:
    """A hidden NPU has no physical id, and keeps its share all the same."""

    physical_id: int | None
    numa_node: int | None
    place: tuple[str, int] = ("", 0)


def roster(facts: Facts) -> list[Taker]:
    seen = [
        Taker(device.physical_id, device.numa_node, (device.bus_id or "", device.chip_id or 0))
        for device in facts.devices
        if device.physical_id is not None
    ]
    hidden = _hidden(facts, seen)
    if all(taker.numa_node is None for taker in seen + hidden) and (hidden or facts.dead_cards):
        # With no nodes to go by, the physical ids themselves say where the gaps are.
        ids = {taker.physical_id or 0 for taker in seen}
        dead = (facts.dead_cards or 0) * max(Counter(device.card_id for device in facts.devices).values(), default=1)
        size = max(len(seen) + max(len(hidden), dead), max(ids, default=0) + 1)
        return [Taker(npu if npu in ids else None, None) for npu in range(size)]
    # sysfs does not tell a hidden NPU's id, so all containers go by the PCI address.
    return sorted(seen + hidden, key=lambda taker: taker.place) if hidden else seen


def _hidden(facts: Facts, seen: list[Taker]) -> list[Taker]:
    buses = {taker.place[0] for taker in seen}
    on_bus = {npu.bus_id: npu.numa_node for npu in facts.pci_npus or ()}
    if not buses <= on_bus.keys():
        return []
    if facts.generation != "310p":
        return [Taker(None, node, (bus, 0)) for bus, node in on_bus.items() if bus not in buses]
    # A Duo has two chips at one address, and a container that sees only first chips cannot tell it from a single.
    if buses == on_bus.keys() and not any(taker.place[1] for taker in seen):
        return []
    places = {taker.place for taker in seen}
    return [
        Taker(None, node, (bus, chip)) for bus, node in on_bus.items() for chip in (0, 1) if (bus, chip) not in places
    ]
