"""What discovery knows about a server: the typed form of `ansible_facts.ascend`."""

from __future__ import annotations

import threading
from dataclasses import dataclass, fields
from typing import Any, Callable, Collection, TypeVar

from .errors import FAILED, AscendError, UnreadableError

T = TypeVar("T")

FORMAT = 1
GENERATIONS = ("310", "310b", "310p", "910a", "a2", "a3", "950")
ROCE_GENERATIONS = ("910a", "a2", "a3")
SUBSETS = ("devices", "network", "super_pod", "vnic", "numa", "links", "processes", "versions")


@dataclass(frozen=True)
class Process:
    """A process that npu-smi lists on an NPU."""

    pid: int
    name: str | None
    memory_mb: int | None
    container_pid: int | None = None


@dataclass(frozen=True)
class Device:
    """One NPU. The module npu_facts documents each field."""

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
    """An NPU on the PCI bus, even one that a container cannot use."""

    bus_id: str
    numa_node: int | None


@dataclass(frozen=True)
class Links:
    """The kind of link between each two NPUs, in the order of `physical_ids`."""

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


@dataclass(frozen=True)
class Facts:
    """One server. A fact is None if it was not gathered, or if `unknown` gives a reason."""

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
    host_memory_mb: int | None = None
    unknown: tuple[Unknown, ...] = ()

    def why(self, fact: str, device: int | None = None) -> Unknown | None:
        """Why a fact is null, for one NPU or for any."""
        for entry in self.unknown:
            if entry.fact == fact and (device is None or not entry.devices or device in entry.devices):
                return entry
        return None

    def why_unreadable(self, desired: Collection[int] | None = None) -> Unknown | None:
        """Why the NPUs cannot be used. An NPU without a physical id is ignored if all `desired` ones are there."""
        unread = self.why("devices") or self.why("generation")
        if unread:
            return unread
        ids = {device.physical_id for device in self.devices}
        if None not in ids or (desired is not None and ids.issuperset(desired)):
            return None
        default = Unknown("physical_id", (), FAILED, "an NPU has no physical id", "Check npu-smi info -m.")
        return self.why("physical_id") or default

    def require_npus(self, desired: Collection[int] | None = None) -> None:
        unread = self.why_unreadable(desired)
        if unread:
            raise AscendError(f"The NPUs cannot be read: {unread.reason}. {unread.fix}")


class Unknowns:
    """Collects why facts are null, from several threads. NPUs that share a reason share an entry."""

    def __init__(self) -> None:
        self._devices: dict[tuple[str, str, str, str], set[int]] = {}
        self._lock = threading.Lock()

    def add(self, fact: str, error: UnreadableError, device: int | None = None) -> None:
        with self._lock:
            devices = self._devices.setdefault((fact, error.cause, error.reason, error.fix), set())
            if device is not None:
                devices.add(device)

    def attempt(self, fact: str, read: Callable[[], T], device: int | None = None) -> T | None:
        """Return what `read` gives, or record its failure and return None."""
        try:
            return read()
        except UnreadableError as error:
            self.add(fact, error, device)
            return None

    def entries(self) -> tuple[Unknown, ...]:
        entries = []
        for (fact, cause, reason, fix), devices in self._devices.items():
            entries.append(Unknown(fact, tuple(sorted(devices)), cause, reason, fix))
        return tuple(sorted(entries, key=lambda entry: (entry.fact, entry.devices, entry.reason)))


def as_plain(value: Any) -> Any:
    """Turn dataclasses and tuples into the dictionaries and lists that Ansible takes."""
    if isinstance(value, tuple):
        return [as_plain(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: as_plain(getattr(value, field.name)) for field in fields(value)}
    return value
