"""Records a server's raw answers, so that the parsers can be run on them again elsewhere."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from itertools import permutations
from typing import Any, Mapping, Sequence

from .errors import UnreadableError
from .hccn_tool import dscp_name
from .host import Host, Reply
from .installation import Installation
from .network.ping import Ping, ping_all
from .network.ports import read_conf, read_ports
from .packing import unpack
from .server_state import read_server_state
from .tools import Tools

# Otherwise these are asked only where ascend_network declares them.
_MORE_SETTINGS = ("ipv6_address", "ipv6_gateway", "ipv6_netdetect", "pfc", dscp_name(33))
_VARIABLES = ("HOST_IP", "POD_IP", "KUBERNETES_SERVICE_HOST")
_SOCKET_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
_LISTENING = "0A"


class RecordingHost(Host):
    """A host that keeps every answer in `answers`. Texts are kept as lists of lines, which are easy to review.

    Private data is removed before the parsers see it, so that none of their messages can quote it.
    """

    def __init__(self, root: str, timeout: float, environ: Mapping[str, str] | None = None) -> None:
        super().__init__(root, timeout, environ)
        self.answers: dict[str, dict[str, Any]] = {
            "environment": {name: self.environ[name] for name in _VARIABLES if name in self.environ},
            "tools": {},
            "commands": {},
            "files": {},
            "folders": {},
        }

    def read(self, path: str) -> str | None:
        text = super().read(path)
        if text and path in _SOCKET_TABLES:
            text = _without_connections(text)
        self.answers["files"][path] = None if text is None else text.split("\n")
        return text

    def names(self, directory: str) -> list[str]:
        names = super().names(directory)
        self.answers["folders"][directory] = list(names)
        return names

    def find_tool(self, name: str, first: Sequence[str] = ()) -> str | None:
        path = self.answers["tools"][name] = super().find_tool(name, first)
        return path

    def run(self, argv: Sequence[str]) -> Reply:
        attempts = self.answers["commands"].setdefault(" ".join(argv), [])
        try:
            reply = super().run(argv)
        except UnreadableError as error:
            attempts.append({"failure": error.reason, "fix": error.fix, "hung": error.hung})
            raise
        if "-tls" in argv:
            reply = replace(reply, text=_without_certificates(reply.text))
        attempts.append({"status": reply.status, "output": reply.text.split("\n")})
        return reply


def question(host: Host, options: Mapping[str, Any]) -> dict[str, Any]:
    """Ask everything that discovery and check ask, and return the parsed answers. `options` are those of discovery."""
    found = read_server_state(host, {**options, "ask_tls": False}, None)
    facts = found["ansible_facts"]["ascend"]
    ports = found.get("ports", {})
    tools = Tools(host, Installation(host))
    more = read_ports(tools, read_conf(host) or {}, {int(npu): _MORE_SETTINGS for npu in ports})
    return {
        "facts": facts,
        "ports": ports,
        "more_port_settings": {str(npu): asdict(port) for npu, port in more.items()},
        "health": json.loads(unpack(found["inspection"]["health"])),
        "listening": found["inspection"]["listening"],
        "pings": [asdict(ping) for ping in ping_all(tools, _own_pings(facts))],
    }


def _own_pings(facts: Mapping[str, Any]) -> list[Ping]:
    """One ping of each kind, between two cards of this server that should connect."""
    address_keys = {"roce": "ip"}
    if facts["super_pod_id"] is not None:
        address_keys["hccs"] = "vnic_ip"
    # On a 910A, NPUs n and n + 4 share one of four subnets.
    subnets = 4 if facts["generation"] == "910a" else 1
    pings = []
    for kind, key in address_keys.items():
        npus = [device for device in facts["devices"] if device[key]]
        for source, target in permutations(npus, 2):
            if (
                source["card_id"] != target["card_id"]
                and (source["physical_id"] - target["physical_id"]) % subnets == 0
            ):
                pings.append(Ping(source["physical_id"], target[key], kind))
                break
    return pings


def _without_certificates(text: str) -> str:
    """Keep the line with the TLS switch, or else the first line, which is the tool's error."""
    lines = text.splitlines(keepends=True)
    switch_lines = [line for line in lines if "tls switch" in line]
    return "".join(switch_lines or lines[:1])


def _without_connections(table: str) -> str:
    """Keep the header and the listening sockets. The other rows name the server's clients."""
    header, *rows = table.splitlines(keepends=True)
    listening = [row for row in rows if row.split()[3:4] == [_LISTENING]]
    return header + "".join(listening)
