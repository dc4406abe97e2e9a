"""Plans the CPUs of every NPU of one server. No job plays a part, so jobs can come and go."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import FORMAT, Facts
from ...module_utils.lists import format_ids
from ..findings import counted
from ..jobs.settings import is_unset, read_setting
from .nodes import Pool, make_pools
from .roster import roster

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
    has = f"{place} has {counted(pool.size, 'usable CPU')} for {counted(len(pool.takers), 'NPU')}"
    borrow = "" if options.borrow_cpus else ", or borrow CPUs from nodes without NPUs"
    if most:
        return f"{has}, too few for {options.cpus_per_npu} each. Ask for at most {most}{borrow}."
    return f"{has}, too few for a core each. Reserve fewer{borrow}, or do without CPU binding."
