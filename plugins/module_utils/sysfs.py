"""NPUs, NUMA nodes, CPUs, memory and open ports as the kernel shows them in /dev, /sys and /proc."""

from __future__ import annotations

import contextlib
import platform
import re

from .errors import NOT_SET, UNSUPPORTED, UnreadableError
from .facts import Cpus, NumaNode, PciNpu
from .host import Host
from .lists import HIGHEST_CPU, format_ids, is_cpu_list, parse_ids

_PCI = "/sys/bus/pci/devices"
_NODES = "/sys/devices/system/node"
_CPUS = "/sys/devices/system/cpu"
_LISTENING = "0A"
_MOUNT_FIX = "Check that all of /sys is mounted."
_NUMBER = re.compile("[0-9]{1,9}")
# Huawei's bridges, NICs and BMC share its vendor id, so the device id decides.
_VENDORS = ("0x19e5", "0x20c6", "0x203f", "0x20e9")
_GENERATIONS = {
    "0xd100": "310",
    "0xd105": "310b",
    "0xd500": "310p",
    "0xd501": "310p",
    "0xd801": "910a",
    "0xd802": "a2",
    "0xd804": "a2",
    "0xd805": "a2",
    "0xd803": "a3",
    "0xd806": "950",
}


def device_nodes(host: Host) -> list[int]:
    """The physical ids of /dev/davinciN."""
    return _numbered(host.names("/dev"), "davinci")


def pci_generation(host: Host, bus_id: str) -> str | None:
    """The generation of the NPU at a PCI address, or None for any other device."""
    generation = _GENERATIONS.get(_pci_value(host, bus_id, "device"))
    if generation and _pci_value(host, bus_id, "vendor") in _VENDORS:
        return generation
    return None


def pci_generations(host: Host) -> list[str]:
    """The generation of each NPU on the PCI bus. A container sees all of its host's."""
    generations = [pci_generation(host, bus_id) for bus_id in host.names(_PCI)]
    return list(filter(None, generations))


def pci_npus(host: Host) -> tuple[PciNpu, ...]:
    npus = []
    for bus_id in host.names(_PCI):
        if pci_generation(host, bus_id):
            node = _pci_value(host, bus_id, "numa_node")
            npus.append(PciNpu(bus_id, int(node) if _NUMBER.fullmatch(node) else None))
    return tuple(npus)


def numa_node(host: Host, bus_id: str | None) -> int:
    """The NUMA node that is nearest to the NPU at a PCI address."""
    if bus_id is None:
        raise UnreadableError("the NPU has no known PCI address", cause=UNSUPPORTED)
    text = _pci_value(host, bus_id, "numa_node")
    if text == "-1":
        raise UnreadableError("the kernel gives the NPU no nearest NUMA node", cause=NOT_SET)
    if not _NUMBER.fullmatch(text):
        raise UnreadableError(f"{_PCI} does not show the NPU's NUMA node", cause=UNSUPPORTED)
    return int(text)


def numa_nodes(host: Host) -> tuple[NumaNode, ...]:
    numbers = _numbered(host.names(_NODES), "node")
    if not numbers:
        raise UnreadableError(f"{_NODES} lists no node", cause=UNSUPPORTED)
    return tuple(_read_node(host, number) for number in numbers)


def read_cpus(host: Host) -> Cpus:
    online = _cpu_list(host, f"{_CPUS}/online")
    if not online:
        raise UnreadableError(f"{_CPUS}/online lists no CPU", cause=UNSUPPORTED)
    has_smt = (host.read(f"{_CPUS}/smt/active") or "").strip() != "0"
    cores = _groups(host, online, "thread_siblings_list") if has_smt else []
    return Cpus(
        architecture=platform.machine(),
        online=format_ids(online),
        shared_cores=tuple(format_ids(core) for core in cores if len(core) > 1),
        sockets=tuple(map(format_ids, _groups(host, online, "core_siblings_list"))),
    )


def memory_mb(host: Host) -> int:
    total = re.search(r"^MemTotal:\s*([0-9]{1,12}) kB$", host.read("/proc/meminfo") or "", re.MULTILINE)
    if not total:
        raise UnreadableError("/proc/meminfo shows no MemTotal", "Check that /proc is mounted.", cause=UNSUPPORTED)
    return int(total[1]) // 1024


def _pci_value(host: Host, bus_id: str, name: str) -> str:
    return (host.read(f"{_PCI}/{bus_id}/{name}") or "").strip()


def _read_node(host: Host, number: int) -> NumaNode:
    directory = f"{_NODES}/node{number}"
    cpus = host.read(f"{directory}/cpulist")
    distances = host.read(f"{directory}/distance")
    if cpus is None or distances is None or not is_cpu_list(cpus) or not all(map(_NUMBER.fullmatch, distances.split())):
        raise UnreadableError(f"{directory} cannot be read", _MOUNT_FIX)
    return NumaNode(number, cpus.strip(), tuple(map(int, distances.split())))


def _numbered(names: list[str], stem: str) -> list[int]:
    """The numbers in names such as node0 and node1, in ascending order."""
    return sorted(int(name[len(stem) :]) for name in names if re.fullmatch(stem + "[0-9]+", name))


def _groups(host: Host, online: list[int], name: str) -> list[list[int]]:
    """The CPUs of each core or socket, from the topology file `name`. It reads one file for each group."""
    groups = []
    ungrouped = set(online)
    for cpu in online:
        if cpu not in ungrouped:
            continue
        siblings = _cpu_list(host, f"{_CPUS}/cpu{cpu}/topology/{name}")
        group = sorted(ungrouped.intersection(siblings))
        if group:
            groups.append(group)
            ungrouped.difference_update(group)
    return groups


def _cpu_list(host: Host, path: str) -> list[int]:
    try:
        return parse_ids(host.read(path) or "", HIGHEST_CPU)
    except ValueError as error:
        raise UnreadableError(f"{path} cannot be read: {error}", _MOUNT_FIX) from None


def listening_ports(host: Host) -> list[int]:
    ports = set()
    for name in ("tcp", "tcp6"):
        for row in map(str.split, (host.read(f"/proc/net/{name}") or "").splitlines()[1:]):
            with contextlib.suppress(IndexError, ValueError):
                if row[3] == _LISTENING:
                    ports.add(int(row[1].rpartition(":")[2], 16))
    return sorted(ports)
