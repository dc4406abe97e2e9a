"""The state of a server's NPU ports, on which the simulated hccn_tool works."""

from __future__ import annotations

import ipaddress
from pathlib import Path

from .description import Server
from .hardware import Chip

STATE = "usr/local/simulator"


def port_files(server: Server) -> dict[str, str]:
    """Each NPU has one file of shell assignments."""
    files, saved = {}, []
    for chip in server.chips:
        state = _state(server, chip)
        files[f"{STATE}/npus/{chip.physical_id}"] = "\n".join(f"{key}='{value}'" for key, value in state.items())
        keys = {"address": "ipv4", "netmask": "mask", "gateway": "gateway", "netdetect": "netdetect"}
        keys.update(IPv6address="ipv6", IPv6netmask="prefix")
        saved += [f"{key}_{chip.physical_id}={state[name]}" for key, name in keys.items() if state[name]]
        if "tls" in server.ports.get(chip.physical_id, {}):
            saved.append(f"tls_enable_{chip.physical_id}={state['tls']}")
    return {**files, "etc/hccn.conf": "\n".join(saved)}


def _state(server: Server, chip: Chip) -> dict[str, object]:
    npu, address, a3 = chip.physical_id, server.address(chip) or "", server.hardware.layout == "a3"
    ipv4, ipv6 = ("", address) if ":" in address else (address, "")
    return {
        "kind": "910a"
        if server.hardware.name == "910A"
        else "pod"
        if server.super_pod is not None
        else "a3"
        if a3
        else "a2",
        "ipv4": ipv4,
        "mask": ipv4 and ipaddress.ip_network(f"0.0.0.0/{server.prefix or 13}").netmask,
        "ipv6": ipv6,
        "prefix": ipv6 and 64,
        "gateway": server.gateway or "",
        "netdetect": "",
        "link": "DOWN" if npu in server.links_down else "UP",
        "speed": 200000,
        "mtu": 8192,
        "tls": 0,
        "pfc": "0,0,0,0,1,0,0,0",
        "net_health": "",
        "optics": "present",
        "switch_port": f"400GE1/{server.number}/{npu + 1}:1",
        "segment": server.segment(chip),
        "lossy": int(npu in server.lossy),
        "vnic": server.vnic_address(chip) if a3 else "",
        "pod": f"{server.super_pod}-{server.pod_fabric}",
        **server.ports.get(npu, {}),
    }


def address_book(root: Path) -> Path:
    """The cluster's links from addresses to NPUs, through which a ping finds its target at once."""
    return root.parent.parent / "addresses"


def register_addresses(server: Server, root: Path) -> None:
    address_book(root).mkdir(exist_ok=True)
    for chip in server.chips if server.hardware.has_roce else ():
        state = _state(server, chip)
        for name in filter(None, (server.address(chip), state["vnic"] and f"{state['pod']}-{state['vnic']}")):
            link = address_book(root) / str(name)
            if not link.is_symlink():
                link.symlink_to(root / STATE / "npus" / str(chip.physical_id))
