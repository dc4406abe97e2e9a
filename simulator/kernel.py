"""A server's /sys and /proc/sys."""

from __future__ import annotations

from .description import Server
from .hardware import Hardware

_CPUS = "sys/devices/system/cpu"
_SYSCTLS = {"vm/swappiness": "60", "kernel/numa_balancing": "1", "net/ipv4/ip_local_reserved_ports": ""}


def kernel_files(server: Server) -> dict[str, str]:
    hardware = server.hardware
    files = {**_cpus(hardware), **{f"proc/sys/{name}": value for name, value in _SYSCTLS.items()}}
    for node, cpus in enumerate(hardware.node_cpus):
        # Nodes are paired into sockets.
        distances = [10 if n == node else 16 if n // 2 == node // 2 else 32 for n in range(len(hardware.node_cpus))]
        files[f"sys/devices/system/node/node{node}/cpulist"] = cpus
        files[f"sys/devices/system/node/node{node}/distance"] = " ".join(map(str, distances))
    # A Kunpeng bridge has the NPUs' vendor id. A container sees every PCI device of its host.
    on_bus = {"0000:00:00.0": ("0xa120", "0x060400", 0)}
    for chip in hardware.chips:
        if chip.bus_id and chip.card_id not in server.dead_cards:
            on_bus[chip.bus_id] = (hardware.pci_device, "0x120000", chip.numa_node)
    for bus_id, (device, pci_class, node) in on_bus.items():
        values = {"vendor": "0x19e5", "device": device, "class": pci_class, "numa_node": str(node)}
        files.update({f"sys/bus/pci/devices/{bus_id}/{name}": value for name, value in values.items()})
    return files


def _cpus(hardware: Hardware) -> dict[str, str]:
    """Only the first CPU of a core or socket has topology files, which keeps a large cluster quick to build."""
    nodes = [[list(map(int, part.split("-"))) for part in cpus.split(",")] for cpus in hardware.node_cpus]
    files = {
        "online": f"0-{nodes[-1][-1][-1]}",
        "smt/active": str(int(hardware.has_smt)),
        "cpufreq/policy0/scaling_governor": "ondemand",
        "cpufreq/policy0/scaling_available_governors": "ondemand powersave performance",
    }
    per_socket = 1 if hardware.has_smt else 2
    for first in range(0, len(nodes), per_socket):
        files[f"cpu{nodes[first][0][0]}/topology/core_siblings_list"] = ",".join(
            hardware.node_cpus[first : first + per_socket]
        )
    for (low, high), (twin, _last) in nodes if hardware.has_smt else ():
        files.update({f"cpu{n}/topology/thread_siblings_list": f"{n},{twin + n - low}" for n in range(low, high + 1)})
    return {f"{_CPUS}/{name}": text for name, text in files.items()}
