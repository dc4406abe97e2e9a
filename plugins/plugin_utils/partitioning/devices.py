"""The devices to partition over: listed by the user, or discovered."""

from __future__ import annotations

from typing import Any

from ...module_utils.errors import AscendError
from ..plain import plain
from ..stored_facts import read_named_facts
from . import given
from .graph import Device

MAX_DEVICES = 256


def listed_devices(entries: Any) -> tuple[Device, ...]:
    devices: dict[int, Device] = {}
    for position, entry in enumerate(given.items(entries, "devices", MAX_DEVICES)):
        label = f"devices[{position}]"
        given.mapping(entry, label, ("name", "available_mem_bytes", "logical_id"))
        logical_id = given.whole(entry.get("logical_id", position), f"{label}.logical_id")
        if logical_id in devices:
            raise AscendError(f"Two devices have the logical_id {logical_id}. Give each its own.")
        memory = given.whole(entry.get("available_mem_bytes"), f"{label}.available_mem_bytes")
        name = entry.get("name")
        devices[logical_id] = Device(
            plain(name) if isinstance(name, str) else f"device{logical_id}", logical_id, memory
        )
    if not devices:
        raise AscendError("devices is empty. List at least one, or pass facts=ansible_facts.ascend.")
    return tuple(devices.values())


def discovered_devices(facts: Any) -> tuple[Device, ...]:
    devices: list[Device] = []
    for name, server in read_named_facts(facts).items():
        for npu in server.devices:
            if npu.memory_total_mb is None or npu.memory_used_mb is None:
                fix = "See 'unknown' in its facts, or list the devices."
                raise AscendError(f"{name}: the free memory of NPU {npu.physical_id} is unknown. {fix}")
            free = max(npu.memory_total_mb - npu.memory_used_mb, 0) * 2**20
            devices.append(Device(f"{name}:npu{npu.physical_id}", len(devices), free))
    if not 0 < len(devices) <= MAX_DEVICES:
        raise AscendError(f"The facts hold {len(devices)} NPUs. Pass those of servers with 1 to {MAX_DEVICES} in all.")
    return tuple(devices)
