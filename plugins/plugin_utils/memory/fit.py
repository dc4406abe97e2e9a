"""Holds a memory group against the NPUs that will each get one."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ...module_utils.facts import Device
from ..findings import Finding, error, warning
from .pools import MIB, OPTION, Group, in_units, shrink


def options_file(group: Group) -> bytes:
    return (json.dumps({OPTION: group.option}, indent=2) + "\n").encode()


def check_fit(group: Group, npus: Sequence[tuple[str, Device]]) -> Iterator[Finding]:
    """`npus` pairs each NPU with its server. Only the smallest, and the fullest, is named."""
    size = f"The memory group is {in_units(group.size)}"
    totals = [(device.memory_total_mb, host, device) for host, device in npus if device.memory_total_mb]
    if len(totals) < len(npus) or not npus:
        message = "The memory of some or all NPUs is unknown, so the memory group was not held against it."
        yield warning("memory-unknown", message, "Check that npu-smi info shows it.")
    if totals:
        total, host, device = min(totals, key=lambda entry: entry[0])
        frees = [(mb - (one.memory_used_mb or 0), name, one) for mb, name, one in totals]
        free, fullest_host, fullest = min(frees, key=lambda entry: entry[0])
        if group.size > total * MIB:
            message = f"{size}, and NPU {device.physical_id} has {in_units(total * MIB)}."
            fix = shrink(group.pools, group.size - total * MIB)
            yield error("memory-too-large", message, fix, host=host, device=device.physical_id)
        elif group.size > free * MIB:
            message = f"{size}, and NPU {fullest.physical_id} has {free}MiB free now."
            fix = "Stop what runs there before the job starts, or make the pools smaller."
            yield warning("memory-not-free", message, fix, host=fullest_host, device=fullest.physical_id)
    if all(pool.limit for pool in group.pools):
        message = (
            f"Every pool has a limit, so a request above {in_units(max(pool.limit for pool in group.pools))} fails."
        )
        yield warning("memory-all-limited", message, "Leave one pool without a limit.")
