"""NPUs, NUMA nodes and CPUs as the kernel shows them in /dev and /sys."""

from __future__ import annotations

import platform
import re

from .errors import NOT_SET, UNSUPPORTED, UnreadableError
from .facts import Cpus, NumaNode, PciNpu
from .host import Host
from .lists import HIGHEST_CPU, format_ids, is_cpu_list, parse_ids

_PCI = "/sys/bus/pci/devices"
_NODES = "/sys/devices/system/node"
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
    generation = _GENERATIONS.get((host.read(f"{_PCI}/{bus_id}/device") or "").strip())
    return generation if generation and (host.read(f"{_PCI}/{bus_id}/vendor") or "").strip() in _VENDORS else None


def pci_generations(host: Host) -> list[str]:
    """The generation of each NPU on the PCI bus. A container sees all of its host's."""
    return [generation for generation in (pci_generation(host, bus_id) for bus_id in host.names(_PCI)) if generation]


def pci_npus(host: Host) -> tuple[PciNpu, ...]:
    buses = [bus_id for bus_id in host.names(_PCI) if pci_generation(host, bus_id)]
    nodes = [(host.read(f"{_PCI}/{bus_id}/numa_node") or "").strip() for bus_id in buses]
    return tuple(PciNpu(bus_id, int(node) if _NUMBER.fullmatch(node) else None) for bus_id, node in zip(buses, nodes))


def numa_node(host: Host, bus_id: str | None) -> int:
    if bus_id is None:
        raise UnreadableError("the NPU has no known PCI address", cause=UNSUPPORTED)
    text = (host.read(f"{_PCI}/{bus_id}/numa_node") or "").strip()
    if text == "-1":
        raise UnreadableError("the kernel gives the NPU no nearest NUMA node", cause=NOT_SET)
    if not _NUMBER.fullmatch(text):
        raise UnreadableError(f"{_PCI} does not show the NPU's NUMA node", cause=UNSUPPORTED)
    return int(text)


def numa_nodes(host: Host) -> tuple[NumaNode, ...]:
    nodes = []
    for number in _numbered(host.names(_NODES), "node"):
        cpus, distances = (host.read(f"{_NODES}/node{number}/{name}") for name in ("cpulist", "distance"))
        if (
            cpus is None
            or distances is None
            or not (is_cpu_list(cpus) and all(map(_NUMBER.fullmatch, distances.split())))
        ):
            raise UnreadableError(f"{_NODES}/node{number} cannot be read", "Check that /sys is mounted whole.")
        nodes.append(NumaNode(number, cpus.strip(), tuple(map(int, distances.split()))))
    if not nodes:
        raise UnreadableError(f"{_NODES} lists no node", cause=UNSUPPORTED)
    return tuple(nodes)


def _numbered(names: list[str], stem: str) -> list[int]:
    return sorted(int(name[len(stem) :]) for name in names if re.fullmatch(stem + "[0-9]+", name))


_CPUS = "/sys/devices/system/cpu"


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


def _groups(host: Host, online: list[int], name: str) -> list[list[int]]:
    """One read for each group, not for each CPU."""
    groups, left = [], set(online)
    for cpu in online:
        if cpu in left:
            group = [one for one in _cpu_list(host, f"{_CPUS}/cpu{cpu}/topology/{name}") if one in left]
            groups += [group] if group else []
            left.difference_update(group)
    return groups


def _cpu_list(host: Host, path: str) -> list[int]:
    try:
        return parse_ids(host.read(path) or "", HIGHEST_CPU)
    except ValueError as error:
        raise UnreadableError(f"{path} cannot be read: {error}", "Check that /sys is mounted whole.") from None
