"""Builds the directory tree of one server."""

from __future__ import annotations

import ipaddress
from pathlib import Path

from . import npu_smi
from .description import Server

STATE = "usr/local/simulator"
_ASCEND = "usr/local/Ascend"
_SCRIPTS = Path(__file__).with_name("tools")


def build_tree(server: Server, root: Path, embedded: bool) -> None:
    """Over SSH a server has a real network, and the real `ip`."""
    (root / "dev").mkdir(parents=True)
    (root / "etc").mkdir()
    files = {**_kernel(server), **_controls(server, root), **(_driver(server) if server.chips else {})}
    if embedded:
        files.update(_host_network(server))
    for name, text in files.items():
        _write(root / name, text)
    for name in ("calls.log", "hung.pids", *(f"faults/{one.call}.times" for one in server.replies if one.times)):
        (root / STATE / name).chmod(0o666)
    tools = {"ip": "usr/local/sbin"} if embedded else {}
    if server.chips:
        tools["npu-smi"] = "usr/local/bin"
    if server.chips and server.hardware.has_roce:
        tools["hccn_tool"] = f"{_ASCEND}/driver/tools"
    for tool, folder in tools.items():
        if tool not in server.missing_tools:
            parts = [(_SCRIPTS / f"{name}.sh").read_text() for name in ("prelude", tool)]
            _write(root / folder / tool, "\n".join(["#!/bin/sh", *parts]))
            (root / folder / tool).chmod(0o555)


def calls(root: Path) -> list[str]:
    """The command lines that a server's tools have been given so far."""
    return (root / STATE / "calls.log").read_text().splitlines()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n" if text else "", encoding="utf-8")


def _kernel(server: Server) -> dict[str, str]:
    hardware = server.hardware
    files = {}
    for node, cpus in enumerate(hardware.node_cpus):
        distances = [10 if other == node else 20 for other in range(len(hardware.node_cpus))]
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


def _controls(server: Server, root: Path) -> dict[str, str]:
    files = {"calls.log": "", "hung.pids": "", "delay": f"{server.delay:g}", "servers": str(root.parent)}
    for reply in server.replies:
        files[f"faults/{reply.call}"] = f"{'hang' if reply.hang else reply.status}\n{reply.text}".rstrip("\n")
        if reply.times:
            files[f"faults/{reply.call}.times"] = str(reply.times)
    return {f"{STATE}/{name}": text for name, text in files.items()}


def _driver(server: Server) -> dict[str, str]:
    driver = server.hardware.driver
    nodes = ["davinci_manager", "devmm_svm", "hisi_hdc", *(f"davinci{chip.physical_id}" for chip in server.chips)]
    return {
        **{f"dev/{node}": "" for node in nodes},
        "etc/ascend_install.info": f"UserName=HwHiAiUser\nDriver_Install_Path_Param=/{_ASCEND}\n"
        "Driver_Install_Status=complete",
        f"{_ASCEND}/driver/version.info": f"Version={driver}\npackage_version={driver}",
        f"{_ASCEND}/firmware/version.info": f"Version=7.1.0.11.220\nfirmware_version=1.0\npackage_version={driver}",
        f"{_ASCEND}/ascend-toolkit/latest/aarch64-linux/ascend_toolkit_install.info": "version=8.2.RC1\narch=aarch64",
        **{
            f"{STATE}/replies/npu-smi {arguments}": f"{status}\n{text}"
            for arguments, (status, text) in npu_smi.replies(server).items()
        },
        **(_npu_network(server) if server.hardware.has_roce else {}),
    }


def _npu_network(server: Server) -> dict[str, str]:
    files, saved = {}, []
    for chip in server.chips:
        npu, address = chip.physical_id, server.address(chip)
        state = {"ipv4": "", "ipv6": "", "link": "DOWN" if npu in server.links_down else "UP"}
        if address:
            family, prefix, mask = ("ipv6", "IPv6", "64") if ":" in address else ("ipv4", "", "255.0.0.0")
            state[family] = f"{address} {mask}"
            saved += [f"{prefix}address_{npu}={address}", f"{prefix}netmask_{npu}={mask}"]
        if server.hardware.layout == "a3":
            state["vnic"] = server.vnic_address(chip)
        files.update({f"{STATE}/npus/{npu}/{name}": text for name, text in state.items()})
    return {**files, "etc/hccn.conf": "\n".join(saved)}


def _host_network(server: Server) -> dict[str, str]:
    """A server whose host_ip is empty has only its loopback address."""
    answers = {
        "-o addr show": "1: lo    inet 127.0.0.1/8 scope host lo\\       valid_lft forever preferred_lft forever",
        "-4 -o route show default": "",
        "-6 -o route show default": "",
    }
    if server.host_ip:
        interface = ipaddress.ip_interface(f"{server.host_ip}/{64 if ':' in server.host_ip else 16}")
        family = "inet6" if interface.version == 6 else "inet"
        answers["-o addr show"] += f"\n2: eth0    {family} {interface} scope global eth0\\       valid_lft forever"
        answers[f"-{interface.version} -o route show default"] = f"default via {interface.network[1]} dev eth0"
    return {f"{STATE}/replies/ip {arguments}": f"0\n{text}".rstrip() for arguments, text in answers.items()}
