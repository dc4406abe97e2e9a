"""The kind of server that a model is planned for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import gcd
from typing import Any

from ...module_utils.facts import GENERATIONS
from ..jobs.settings import is_unset
from ..partitioning import given
from ..partitioning.discovered import Discovered

GIB = 2**30
MAX_MEMORY_GIB = 1024

_FAST_LINKS = ("HCCS", "HCCS_SW", "SIO", "UB")


@dataclass(frozen=True)
class Hardware:
    """`memory` is one NPU's, in bytes. `fabric` is how many NPUs in a row share the fast links."""

    npus: int
    memory: int
    fabric: int

    def __str__(self) -> str:
        return f"{self.npus} x {round(self.memory / GIB, 1):g} GiB"


def make_hardware(npus: int, memory: int, generation: str | None, links: Sequence[Sequence[Any]] = ()) -> Hardware:
    """Where no link is fast, as between PCIe cards, there is no better place for TP than the whole server."""
    groups = [1 + sum(link in _FAST_LINKS for link in row) for row in links]
    if max(groups, default=1) > 1:
        return Hardware(npus, memory, gcd(npus, *groups))
    # A 16-NPU A2 server has two HCCS groups.
    return Hardware(npus, memory, gcd(npus, 8) if generation == "a2" and npus > 8 else npus)


def described_hardware(npus_per_server: Any, memory_gib: Any, generation: Any) -> Hardware:
    return make_hardware(
        given.whole(npus_per_server, "npus_per_server", 1, 64),
        int(given.number(memory_gib, "memory_gib, one NPU's memory,", 1, MAX_MEMORY_GIB) * GIB),
        None if is_unset(generation) else given.word(generation, "generation", GENERATIONS),
    )


def kinds_of(servers: Iterable[Discovered]) -> list[tuple[Hardware, list[str]]]:
    """Servers that could share a job, with their names. The kind with the most memory in all comes first."""
    alike: dict[tuple[str | None, int, int, int], list[tuple[int, str]]] = defaultdict(list)
    for server in servers:
        if server.npus:
            smallest = min(npu.total_mb for npu in server.npus) * 2**20
            one = make_hardware(len(server.npus), smallest, server.generation, server.links)
            alike[server.generation, one.npus, one.fabric, round(smallest / GIB)].append((smallest, server.name))
    kinds = [
        (Hardware(npus, min(members)[0], fabric), [name for _memory, name in members])
        for (_generation, npus, fabric, _gib), members in alike.items()
    ]
    return sorted(kinds, key=lambda kind: -kind[0].npus * kind[0].memory * len(kind[1]))
