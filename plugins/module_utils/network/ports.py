"""Reads the live and the saved state of NPUs' ports."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Collection, Mapping, Sequence

from ..errors import FAILED, NOT_SET, UnreadableError
from ..hccn_tool import in_safe_order, parse_conf, saved_setting
from ..host import Host
from ..tools import Tools

CONF = "/etc/hccn.conf"


@dataclass(frozen=True)
class Port:
    """Each is keyed by a setting's name. A setting that is not set is in neither `live` nor `unread`."""

    live: dict[str, str] = field(default_factory=dict)
    saved: dict[str, str] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)

    def pending(self, desired: Mapping[str, str]) -> list[str]:
        """The tool changes the device before the file, so after an interruption only the file differs."""
        differing = [
            name for name, value in desired.items() if not value == self.live.get(name) == self.saved.get(name)
        ]
        return in_safe_order(differing)


def read_conf(host: Host) -> dict[str, str] | None:
    text = host.read(CONF)
    return None if text is None else parse_conf(text)


def saved_addresses(conf: Mapping[str, str]) -> dict[str, list[str]]:
    """By physical id, dead and hidden NPUs included; and under "gateway" and "netdetect", those of all NPUs."""
    found: dict[str, list[str]] = {}
    for key, value in conf.items():
        match = re.fullmatch("(?:IPv6)?(address|gateway|netdetect)_([0-9]+)", key)
        if match:
            found.setdefault(match[2] if match[1] == "address" else match[1], []).append(value)
    return found


def read_ports(
    tools: Tools, conf: dict[str, str], names: Mapping[int, Collection[str]], may_ask_tls: bool = False
) -> dict[int, Port]:
    with ThreadPoolExecutor(max(len(names), 1)) as pool:
        ports = pool.map(lambda npu: read_port(tools, conf, npu, list(names[npu]), may_ask_tls), names)
        return dict(zip(names, ports))


def read_port(tools: Tools, conf: dict[str, str], npu: int, names: Sequence[str], may_ask_tls: bool = False) -> Port:
    port = Port(saved={name: value for name in names for value in [saved_setting(conf, npu, name)] if value})
    hung = None
    for name in names:
        # Where its key is missing, asking for the TLS switch writes to hccn.conf.
        if name == "tls" and name not in port.saved and not may_ask_tls:
            continue
        if hung:
            port.unread[name] = hung
            continue
        try:
            port.live[name] = tools.port_setting(npu, name)
        except UnreadableError as error:
            if error.cause != NOT_SET and (error.cause == FAILED or not name.startswith("ipv6")):
                port.unread[name] = error.reason
            hung = error.reason if error.hung else None
    return port
