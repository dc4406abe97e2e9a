"""Records what a server answers to discovery, to check, and to the queries of which no real answer is known."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Iterator, Mapping, Sequence

from .errors import UnreadableError
from .hccn_tool import dscp_name
from .host import Host, Reply
from .installation import Installation
from .network.ping import Ping, ping_all
from .network.ports import read_conf, read_ports
from .server_state import read_server_state
from .tools import Tools

# Otherwise these are asked only where ascend_network declares them.
_MORE_SETTINGS = ("ipv6_address", "ipv6_gateway", "ipv6_netdetect", "pfc", dscp_name(33))


def question(host: Host, options: Mapping[str, Any]) -> dict[str, Any]:
    """What the parsers make of the answers. `options` are those of a survey."""
    found = read_server_state(host, {**options, "ask_tls": False}, None)
    facts, ports = found["ansible_facts"]["ascend"], found.get("ports", {})
    tools = Tools(host, Installation(host))
    more = read_ports(tools, read_conf(host) or {}, {int(npu): _MORE_SETTINGS for npu in ports})
    return {
        "facts": facts,
        "ports": ports,
        "more_port_settings": {str(npu): asdict(port) for npu, port in more.items()},
        "listening": found["inspection"]["listening"],
        "pings": [asdict(ping) for ping in ping_all(tools, list(_own_pings(facts)))],
    }


def _own_pings(facts: Mapping[str, Any]) -> Iterator[Ping]:
    """One of each kind, between two cards of this server that should connect."""
    addresses = {"roce": "ip"} if facts["super_pod_id"] is None else {"roce": "ip", "hccs": "vnic_ip"}
    subnets = 4 if facts["generation"] == "910a" else 1
    for kind, key in addresses.items():
        npus = [device for device in facts["devices"] if device[key]]
        yield from [
            Ping(one["physical_id"], other[key], kind)
            for one in npus
            for other in npus
            if one["card_id"] != other["card_id"] and (one["physical_id"] - other["physical_id"]) % subnets == 0
        ][:1]


_VARIABLES = ("HOST_IP", "POD_IP", "KUBERNETES_SERVICE_HOST")
_SOCKET_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")


class RecordingHost(Host):
    """Texts are kept as lists of lines, for the operator who reviews them.

    What a capture must not hold is cut before the parsers see it, so that no message of theirs quotes it.
    """

    def __init__(self, root: str, timeout: float) -> None:
        super().__init__(root, timeout)
        self.answers: dict[str, dict[str, Any]] = {
            "environment": {name: self.environ[name] for name in _VARIABLES if name in self.environ},
            "tools": {},
            "commands": {},
            "files": {},
            "directories": {},
        }

    def read(self, path: str) -> str | None:
        text = super().read(path)
        if text and path in _SOCKET_TABLES:
            text = _without_connections(text)
        self.answers["files"][path] = None if text is None else text.split("\n")
        return text

    def names(self, directory: str) -> list[str]:
        names = super().names(directory)
        self.answers["directories"][directory] = list(names)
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


def _without_certificates(text: str) -> str:
    """The switch, or else the first line, which is the tool's error."""
    lines = text.splitlines(keepends=True)
    return "".join([line for line in lines if "tls switch" in line] or lines[:1])


def _without_connections(table: str) -> str:
    """The header and the listening sockets. The other rows name the server's clients."""
    header, *rows = table.splitlines(keepends=True)
    return "".join([header, *(row for row in rows if row.split()[3:4] == ["0A"])])
