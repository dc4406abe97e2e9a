"""What discovery knows about a server: the typed form of `ansible_facts.ascend`."""

from __future__ import annotations

import threading
from dataclasses import dataclass, fields
from typing import Any, Callable, Collection, TypeVar

from .errors import FAILED, AscendError, UnreadableError

FORMAT = 1
GENERATIONS = ("310", "310b", "310p", "910a", "a2", "a3", "950")
ROCE_GENERATIONS = ("910a", "a2", "a3")
SUBSETS = ("devices", "network", "super_pod", "vnic", "numa", "links", "processes", "versions")


@dataclass(frozen=True)
class Process:
    pid: int
    name: str | None
    memory_mb: int | None
    container_pid: int | None = None


@dataclass(frozen=True)
class Device:
    physical_id: int | None = None
    logic_id: int | None = None
    card_id: int | None = None
    chip_id: int | None = None
    name: str | None = None
    bus_id: str | None = None
    numa_node: int | None = None
    health: str | None = None
    memory_total_mb: int | None = None
    memory_used_mb: int | None = None
    ip: str | None = None
    vnic_ip: str | None = None
    super_device_id: int | None = None
    processes: tuple[Process, ...] | None = None


@dataclass(frozen=True)
class NumaNode:
    id: int
    cpus: str
    distances: tuple[int, ...]


@dataclass(frozen=True)
class Cpus:
    """CPU lists in the kernel's notation. `shared_cores` holds the cores that have several threads."""

    architecture: str
    online: str
    shared_cores: tuple[str, ...]
    sockets: tuple[str, ...]


@dataclass(frozen=True)
class PciNpu:
    bus_id: str
    numa_node: int | None


@dataclass(frozen=True)
class Links:
    physical_ids: tuple[int | None, ...]
    matrix: tuple[tuple[str | None, ...], ...]


@dataclass(frozen=True)
class Unknown:
    """Why a fact is null. `devices` holds physical ids, and is empty for a fact of the whole server."""

    fact: str
    devices: tuple[int, ...]
    cause: str
    reason: str
    fix: str


_NO_PHYSICAL_ID = Unknown("physical_id", (), FAILED, "an NPU has no physical id", "Check npu-smi info -m.")


@dataclass(frozen=True)
class Facts:
    format: int = FORMAT
    subsets: tuple[str, ...] = ()
    generation: str | None = None
    host_ip: str | None = None
    host_interface: str | None = None
    container_ip: str | None = None
    driver_version: str | None = None
    firmware_version: str | None = None
    cann_version: str | None = None
    super_pod_id: int | None = None
    dead_cards: int | None = None
    devices: tuple[Device, ...] = ()
    numa_nodes: tuple[NumaNode, ...] | None = None
    cpus: Cpus | None = None
    pci_npus: tuple[PciNpu, ...] | None = None
    links: Links | None = None
    unknown: tuple[Unknown, ...] = ()

    def why(self, fact: str, device: int | None = None) -> Unknown | None:
        for entry in self.unknown:
            if entry.fact == fact and (device is None or not entry.devices or device in entry.devices):
                return entry
        return None

    def why_unreadable(self, desired: Collection[int] | None = None) -> Unknown | None:
        """Why the NPUs cannot be worked with. One that lacks its id does not count if all `desired` ones are there."""
        unread = self.why("devices") or self.why("generation")
        ids = {device.physical_id for device in self.devices}
        if unread or None not in ids or (desired is not None and ids.issuperset(desired)):
            return unread
        return self.why("physical_id") or _NO_PHYSICAL_ID

    def require_npus(self, desired: Collection[int] | None = None) -> None:
        unread = self.why_unreadable(desired)
        if unread:
            raise AscendError(f"The NPUs cannot be read: {unread.reason}. {unread.fix}")


def as_plain(value: Any) -> Any:
    """Dictionaries and lists, for Ansible."""
    if isinstance(value, tuple):
        return [as_plain(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: as_plain(getattr(value, field.name)) for field in fields(value)}
    return value


T = TypeVar("T")


class Unknowns:
    """Safe in threads. NPUs that share a reason share an entry."""

    def __init__(self) -> None:
        self._devices: dict[tuple[str, str, str, str], set[int]] = {}
        self._lock = threading.Lock()

    def add(self, fact: str, error: UnreadableError, device: int | None = None) -> None:
        with self._lock:
            devices = self._devices.setdefault((fact, error.cause, error.reason, error.fix), set())
            if device is not None:
                devices.add(device)

    def attempt(self, fact: str, read: Callable[[], T], device: int | None = None) -> T | None:
        try:
            return read()
        except UnreadableError as error:
            self.add(fact, error, device)
            return None

    def entries(self) -> tuple[Unknown, ...]:
        entries = [Unknown(key[0], tuple(sorted(devices)), *key[1:]) for key, devices in self._devices.items()]
        return tuple(sorted(entries, key=lambda entry: (entry.fact, entry.devices, entry.reason)))
