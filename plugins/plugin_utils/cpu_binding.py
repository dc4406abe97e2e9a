"""Plans the CPUs of every NPU of one server. No job plays a part, so jobs can come and go."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.facts import FORMAT, Facts, NumaNode
from ..module_utils.lists import HIGHEST_CPU, format_ids, parse_ids
from .findings import plural
from .options import is_unset, read_setting

OPTIONS = ("cpu_ratio", "cpus_per_npu", "reserved_cpus", "borrow_cpus")


@dataclass(frozen=True)
class Options:
    cpu_ratio: float = 0.5
    cpus_per_npu: int | None = None
    reserved_cpus: tuple[int, ...] = ()
    borrow_cpus: bool = False


@dataclass(frozen=True)
class Share:
    physical_id: int
    numa_node: int | None
    cpus: str


def read_options(given: Mapping[str, Any]) -> Options:
    """`given` maps what the user called each option to its value, in the order of OPTIONS."""
    pairs = zip(OPTIONS, given.items())
    return Options(**{key: read_setting(key, value, label) for key, (label, value) in pairs if not is_unset(value)})


def bind(facts: Facts, options: Options) -> dict[int, Share]:
    if not facts.cpus and not facts.numa_nodes:
        why = facts.why("cpus")
        raise AscendError(f"The CPUs cannot be read: {why.reason if why else 'the facts lack the subset numa'}.")
    pools = make_pools(facts, roster(facts), options.reserved_cpus, options.borrow_cpus)
    most = [_largest_count(pool) for pool in pools]
    if pools and min(most) < (options.cpus_per_npu or 1):
        raise AscendError(_shortfall(pools[most.index(min(most))], min(most), options))
    shares = {}
    for pool, largest in zip(pools, most):
        by_ratio = int(pool.size * Fraction(str(options.cpu_ratio)) / len(pool.takers))
        count = options.cpus_per_npu or min(max(by_ratio, 1), largest)
        for taker, cpus in zip(pool.takers, _slices(pool, count) or ()):
            if taker.physical_id is not None:
                shares[taker.physical_id] = Share(taker.physical_id, pool.node, format_ids(cpus))
    return dict(sorted(shares.items()))


def as_file(shares: Iterable[Share]) -> bytes:
    return (json.dumps({"format": FORMAT, "devices": list(map(vars, shares))}, indent=2) + "\n").encode()


def _slices(pool: Pool, count: int) -> list[list[int]] | None:
    """Whole cores, so that two NPUs never share one. Where the node is too small, each first gets its part of it."""
    for own, borrowed in ((0, []), (len(pool.cores) // len(pool.takers), pool.borrowed)):
        rest = iter(pool.cores[own * len(pool.takers) :] + borrowed)
        slices = []
        for number in range(len(pool.takers)):
            cpus: list[int] = []
            cores = chain(pool.cores[own * number : own * (number + 1)], rest)
            while len(cpus) < count and (core := next(cores, None)):
                cpus += core
            slices.append(cpus[:count])
        if all(len(cpus) == count for cpus in slices):
            return slices
    return None


def _largest_count(pool: Pool) -> int:
    return next((count for count in range(pool.size // len(pool.takers), 0, -1) if _slices(pool, count)), 0)


def _shortfall(pool: Pool, most: int, options: Options) -> str:
    place = "The server" if pool.node is None else f"NUMA node {pool.node}"
    has = f"{place} has {plural(pool.size, 'usable CPU')} for {plural(len(pool.takers), 'NPU')}"
    borrow = "" if options.borrow_cpus else ", or borrow CPUs from nodes without NPUs"
    if most:
        return f"{has}, too few for {options.cpus_per_npu} each. Ask for at most {most}{borrow}."
    return f"{has}, too few for a core each. Reserve fewer{borrow}, or do without CPU binding."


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


Core = tuple[int, ...]


@dataclass(frozen=True)
class Pool:
    """`node` is None on a kernel without NUMA."""

    node: int | None
    cores: list[Core]
    takers: list[Taker] = field(default_factory=list)
    borrowed: list[Core] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(map(len, self.cores + self.borrowed))


def make_pools(facts: Facts, takers: list[Taker], reserved: Collection[int], borrow: bool) -> list[Pool]:
    pools = _pools(facts, reserved)
    if not pools:
        raise AscendError("No online CPU is left after the reserved ones. Reserve fewer.")
    nodes = facts.numa_nodes or ()
    homeless = [taker for taker in takers if taker.numa_node not in {node.id for node in nodes}]
    for taker in takers:
        if taker not in homeless:
            min(pools, key=lambda pool: _distance(nodes, taker.numa_node, pool.node)).takers.append(taker)
    if len(homeless) == len(takers):
        _deal_in_runs(homeless, pools)
    else:
        for taker in homeless:
            max(pools, key=lambda pool: pool.size / (len(pool.takers) + 1)).takers.append(taker)
    used = [pool for pool in pools if pool.takers]
    for lender in (pool for pool in pools if borrow and used and not pool.takers):
        nearest = min(used, key=lambda pool: (_distance(nodes, pool.node, lender.node), len(pool.borrowed)))
        nearest.borrowed.extend(lender.cores)
    return used


def _pools(facts: Facts, reserved: Collection[int]) -> list[Pool]:
    lists: dict[int | None, list[int]] = {node.id: cpus_in(node.cpus) for node in facts.numa_nodes or ()}
    online = cpus_in(facts.cpus.online) if facts.cpus else [cpu for cpus in lists.values() for cpu in cpus]
    usable = set(online).difference(reserved)
    core_of = {cpu: text for text in (facts.cpus.shared_cores if facts.cpus else ()) for cpu in cpus_in(text)}
    pools = []
    for node, cpus in (lists or {None: online}).items():
        cores: dict[object, Core] = {}
        for cpu in filter(usable.__contains__, cpus):
            cores[core_of.get(cpu, cpu)] = (*cores.get(core_of.get(cpu, cpu), ()), cpu)
        pools += [Pool(node, list(cores.values()))] if cores else []
    return pools


def _deal_in_runs(takers: list[Taker], pools: list[Pool]) -> None:
    each, extra = divmod(len(takers), len(pools))
    queue = iter(takers)
    for number, pool in enumerate(pools):
        pool.takers.extend(next(queue) for _taker in range(each + (number < extra)))


def _distance(nodes: tuple[NumaNode, ...], source: int | None, target: int | None) -> int:
    """A node's distances follow the order of the nodes, whose ids may have gaps."""
    if source == target:
        return 0
    row = next(node.distances for node in nodes if node.id == source)
    return dict(zip((node.id for node in nodes), row)).get(-1 if target is None else target, 255)


def cpus_in(text: str) -> list[int]:
    try:
        return parse_ids(text, HIGHEST_CPU)
    except ValueError as failure:
        raise AscendError(f"A CPU list of the server cannot be read: {failure}. Check its /sys.") from None
