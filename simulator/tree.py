"""Builds the directory tree of one server."""

from __future__ import annotations

import ipaddress
from pathlib import Path

from . import npu_smi, ports
from .description import Server
from .kernel import kernel_files
from .ports import STATE

_ASCEND = "usr/local/Ascend"
_SCRIPTS = Path(__file__).with_name("tools")


def build_tree(server: Server, root: Path, embedded: bool) -> None:
    """Over SSH a server has a real network, and the real `ip`."""
    (root / "dev").mkdir(parents=True)
    (root / "etc").mkdir()
    files: dict[str, str | None] = {
        **kernel_files(server),
        **_controls(server, root),
        **(_driver(server) if server.chips else {}),
    }
    if embedded:
        files.update(_host_network(server))
    for name, text in {**files, **{name.lstrip("/"): text for name, text in server.files.items()}}.items():
        if text is not None:
            _write(root / name, text)
    ports.register_addresses(server, root)
    for name in ("calls.log", "hung.pids", *(f"faults/{one.call}.times" for one in server.replies if one.times)):
        (root / STATE / name).chmod(0o666)
    tools = {"ip": "usr/local/sbin"} if embedded else {}
    if server.chips:
        tools["npu-smi"] = "usr/local/bin"
    if server.chips and server.hardware.has_roce:
        tools["hccn_tool"] = f"{_ASCEND}/driver/tools"
    for tool, directory in tools.items():
        if tool not in server.missing_tools:
            parts = [(_SCRIPTS / f"{name}.sh").read_text() for name in ("prelude", tool)]
            _write(root / directory / tool, "\n".join(["#!/bin/sh", *parts]))
            (root / directory / tool).chmod(0o555)


def calls(root: Path) -> list[str]:
    """The command lines that a server's tools have been given so far."""
    return (root / STATE / "calls.log").read_text().splitlines()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n" if text else "", encoding="utf-8")


def _controls(server: Server, root: Path) -> dict[str, str]:
    files = {
        "calls.log": "",
        "hung.pids": "",
        "delay": f"{server.delay:g}",
        "name": server.name,
        "addresses": str(ports.address_book(root)),
    }
    for reply in server.replies:
        status = "hang" if reply.hang else "flood" if reply.flood else reply.status
        files[f"faults/{reply.call}"] = f"{status}\n{reply.text}".rstrip("\n")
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
        **(ports.port_files(server) if server.hardware.has_roce else {}),
    }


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
