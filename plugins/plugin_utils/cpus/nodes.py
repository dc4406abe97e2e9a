"""Decides on which NUMA node each NPU is planned, and which cores each node has to give."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ...module_utils.errors import AscendError
from ...module_utils.facts import Facts, NumaNode
from ...module_utils.lists import HIGHEST_CPU, parse_ids
from .roster import Taker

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
