"""The state of a server's NPU ports, on which the simulated hccn_tool works."""

from __future__ import annotations

import contextlib
import ipaddress
import os
from pathlib import Path

from .description import Server
from .hardware import Chip

STATE = "usr/local/simulator"
# Each key of hccn.conf, and the variable of hccn_tool.sh that holds its value.
_SAVED = {
    "address": "ipv4",
    "netmask": "mask",
    "gateway": "gateway",
    "netdetect": "netdetect",
    "IPv6address": "ipv6",
    "IPv6netmask": "prefix",
    "IPv6gateway": "gateway6",
}


def port_files(server: Server) -> dict[str, str]:
    """hccn.conf, and for each NPU one file of shell assignments."""
    files = {}
    saved = []
    for chip in server.chips:
        state = _state(server, chip)
        files[f"{STATE}/npus/{chip.physical_id}"] = "\n".join(f"{key}='{value}'" for key, value in state.items())
        for key, variable in _SAVED.items():
            if state[variable]:
                saved.append(f"{key}_{chip.physical_id}={state[variable]}")
        if "tls" in server.ports.get(chip.physical_id, {}):
            saved.append(f"tls_enable_{chip.physical_id}={state['tls']}")
    return {**files, "etc/hccn.conf": "\n".join(saved)}


def address_book(root: Path) -> Path:
    """The cluster's links from addresses to NPUs, through which a ping finds its target at once."""
    return root.parent.parent / "addresses"


def register_addresses(server: Server, root: Path) -> None:
    """Enter the RoCE and vNIC addresses of the server's NPUs in the address book. The first owner keeps an address."""
    book = address_book(root)
    book.mkdir(exist_ok=True)
    if not server.hardware.has_roce:
        return
    for chip in server.chips:
        state = _state(server, chip)
        names = [server.address(chip)]
        if state["vnic"]:
            names.append(f"{state['pod']}-{state['vnic']}")
        for name in filter(None, names):
            with contextlib.suppress(FileExistsError):
                os.symlink(f"{root}/{STATE}/npus/{chip.physical_id}", f"{book}/{name}")


def _state(server: Server, chip: Chip) -> dict[str, object]:
    npu = chip.physical_id
    address = server.address(chip) or ""
    ipv4 = "" if ":" in address else address
    ipv6 = address if ":" in address else ""
    return {
        "kind": _kind(server),
        "ipv4": ipv4,
        "mask": ipv4 and ipaddress.ip_network(f"0.0.0.0/{server.prefix or 13}").netmask,
        "ipv6": ipv6,
        "prefix": ipv6 and 64,
        "gateway": server.gateway or "",
        "gateway6": "",
        "netdetect": "",
        "link": "DOWN" if npu in server.links_down else "UP",
        "speed": 200000,
        "mtu": 8192,
        "tls": 0,
        "pfc": "0,0,0,0,1,0,0,0",
        "relink_ms": 200,
        "net_health": "",
        "optics": "present",
        "switch_port": f"400GE1/{server.number}/{npu + 1}:1",
        "segment": server.segment(chip),
        "lossy": int(npu in server.lossy),
        "vnic": server.vnic_address(chip) if server.hardware.layout == "a3" else "",
        "pod": f"{server.super_pod}-{server.pod_fabric}",
        **server.ports.get(npu, {}),
    }


def _kind(server: Server) -> str:
    """Decides which addresses hccn_tool refuses, and how it keeps gateways."""
    if server.hardware.name == "910A":
        return "910a"
    if server.super_pod is not None:
        return "pod"
    return "a3" if server.hardware.layout == "a3" else "a2"
