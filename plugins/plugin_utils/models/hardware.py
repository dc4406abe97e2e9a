"""The kind of server that a model is planned for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import gcd
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import GENERATIONS, Facts
from ..options import is_unset, read_choice, read_integer, read_number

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


def described_hardware(npus_per_server: Any, memory_gib: Any, generation: Any) -> Hardware:
    npus = read_integer(npus_per_server, "npus_per_server", 1, 64)
    memory = int(read_number(memory_gib, "memory_gib, one NPU's memory,", 1, MAX_MEMORY_GIB) * GIB)
    generation = None if is_unset(generation) else read_choice(generation, "generation", GENERATIONS)
    return Hardware(npus, memory, usual_fabric(generation, [range(npus)]))


def discovered_hardware(name: str, facts: Facts) -> Hardware | None:
    """None for a server without NPUs."""
    for npu in facts.devices:
        if not 0 < (npu.memory_total_mb or 0) <= MAX_MEMORY_GIB * 1024:
            raise AscendError(f"{name}: The memory of NPU {npu.physical_id} is unknown. See 'unknown' in its facts.")
    if not facts.devices:
        return None
    npus, memory = len(facts.devices), min(npu.memory_total_mb or 0 for npu in facts.devices) * 2**20
    groups = [1 + sum(link in _FAST_LINKS for link in row) for row in (facts.links.matrix if facts.links else ())]
    if max(groups, default=1) > 1:
        return Hardware(npus, memory, gcd(npus, *groups))
    return Hardware(npus, memory, usual_fabric(facts.generation, [[npu.physical_id or 0 for npu in facts.devices]]))


def usual_fabric(generation: str | None, physical_ids: Sequence[Sequence[int]]) -> int:
    """For these NPUs of each server, without a link matrix.

    A 16-NPU A2 server has the HCCS groups 0-7 and 8-15. Otherwise TP has no better place than the whole server,
    even where no link is fast, as between PCIe cards.
    """
    groups = (Counter(npu // 8 if generation == "a2" else 0 for npu in ids) for ids in physical_ids)
    return gcd(*(size for sizes in groups for size in sizes.values()))


def kinds_of(servers: Mapping[str, Facts]) -> list[tuple[Hardware, list[str]]]:
    """Servers that could share a job, with their names. The kind with the most memory in all comes first."""
    alike: dict[tuple[str | None, int, int, int], list[tuple[int, str]]] = defaultdict(list)
    for name, facts in servers.items():
        one = discovered_hardware(name, facts)
        if one:
            alike[facts.generation, one.npus, one.fabric, round(one.memory / GIB)].append((one.memory, name))
    kinds = [
        (Hardware(npus, min(members)[0], fabric), [name for _memory, name in members])
        for (_generation, npus, fabric, _gib), members in alike.items()
    ]
    return sorted(kinds, key=lambda kind: -kind[0].npus * kind[0].memory * len(kind[1]))
