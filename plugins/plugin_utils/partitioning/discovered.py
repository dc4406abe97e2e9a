"""Reads the NPUs' memory and links from the facts of one server or of several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ..plain import plain
from ..stored_facts import read_facts
from . import given

MAX_SERVERS = 4096


@dataclass(frozen=True)
class Npu:
    physical_id: int | None
    total_mb: int
    used_mb: int | None


@dataclass(frozen=True)
class Discovered:
    """`links` is npu-smi's matrix, and empty where it was not gathered."""

    name: str
    generation: str | None
    npus: tuple[Npu, ...]
    links: tuple[tuple[str, ...], ...]


def read_discovered(facts: Any) -> list[Discovered]:
    """Takes one server's `ansible_facts.ascend`, a list of them, or a mapping from names to them."""
    if isinstance(facts, Mapping) and "format" not in facts:
        named = [(str(name), facts[name]) for name in given.items(list(facts), "facts", MAX_SERVERS)]
    else:
        several = [facts] if isinstance(facts, Mapping) else given.items(facts, "facts", MAX_SERVERS)
        named = [(f"server{n}", one) for n, one in enumerate(several, 1)]
    return [read_server(name, plain(one)) for name, one in named]


def read_server(name: str, stored: Any) -> Discovered:
    try:
        facts = read_facts(stored)
        npus = []
        for device, entry in zip(facts.devices, stored.get("devices") or ()):
            total, used = entry.get("memory_total_mb"), entry.get("memory_used_mb")
            if total is None:
                raise AscendError(f"The memory of NPU {device.physical_id} is unknown. See 'unknown' in its facts.")
            used = None if used is None else given.whole(used, "memory_used_mb")
            npus.append(Npu(device.physical_id, given.whole(total, "memory_total_mb"), used))
        rows = given.items(given.mapping(stored.get("links") or {}, "links").get("matrix", []), "links", 1024)
        links = tuple(tuple(map(str, given.items(row, "links", 1024))) for row in rows)
    except AscendError as failure:
        raise AscendError(f"{name}: {failure}") from None
    return Discovered(name, facts.generation, tuple(npus), links)
