"""Asks a server what discovery and check ask it, and the queries of which no real answer is known."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, Iterator, Mapping

from ..discovery.tools import Tools
from ..host import Host
from ..installation import Installation
from ..network.ping import Ping, ping_all
from ..network.ports import read_conf, read_ports
from ..network.settings import dscp_name
from ..survey import survey

# Otherwise these are asked only where ascend_network declares them.
_MORE_SETTINGS = ("ipv6_address", "ipv6_gateway", "ipv6_netdetect", "pfc", dscp_name(33))


def question(host: Host, options: Mapping[str, Any]) -> dict[str, Any]:
    """What the parsers make of the answers. `options` are those of a survey."""
    found = survey(host, {**options, "ask_tls": False}, None)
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
