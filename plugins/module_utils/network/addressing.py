"""Reads what the facts leave out about a server's addresses: their subnets, and the ways out of them."""

from __future__ import annotations

import contextlib
import ipaddress
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from ..facts import Facts
from ..hccn_tool import parse_conf, saved_setting
from ..host import Host
from ..host_address import is_foreign, subnet_of
from ..tools import Tools
from .conf_file import CONF, misread_lines, saved_routes
from .ports import read_port
from .routes import route_lines


@dataclass(frozen=True)
class Routing:
    """An NPU's subnet, with its gateway and the next hops of its static routes. `is_complete` if both could be read.

    `destinations` holds the subnet that each of those routes leads to, or None where that is unknown.
    """

    subnet: str
    gateway: str | None = None
    next_hops: Sequence[str] = ()
    is_complete: bool = True
    destinations: Sequence[str | None] = ()


@dataclass(frozen=True)
class Addressing:
    """`routing` is by physical id. `misread_lines` and `route_lines` are those of hccn.conf."""

    host_subnet: str | None = None
    has_foreign_host_ip: bool = False
    routing: Mapping[int, Routing] = field(default_factory=dict)
    misread_lines: Sequence[int] = ()
    route_lines: str = ""

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Addressing:
        routing = {int(npu): Routing(**values) for npu, values in plain["routing"].items()}
        return cls(**{**plain, "routing": routing})

    def as_plain(self) -> dict[str, Any]:
        return {**vars(self), "routing": {str(npu): vars(routing) for npu, routing in self.routing.items()}}


def read_addressing(host: Host, tools: Tools, facts: Facts, with_host_subnet: bool) -> Addressing:
    """Every run needs this, so on a healthy server it starts no program, except `ip` for the host's subnet."""
    host_ip = facts.host_ip
    return Addressing(
        host_subnet=subnet_of(host, host_ip) if host_ip and with_host_subnet else None,
        has_foreign_host_ip=bool(host_ip and not facts.host_interface and is_foreign(host, host_ip)),
        routing=_read_routing(host, tools, facts),
        misread_lines=misread_lines(host),
        route_lines=route_lines(host.read(CONF) or ""),
    )


def _read_routing(host: Host, tools: Tools, facts: Facts) -> dict[int, Routing]:
    ips = {device.physical_id: device.ip for device in facts.devices if device.physical_id is not None and device.ip}
    if not ips:
        return {}
    text = host.read(CONF)
    conf = parse_conf(text or "")
    routes = saved_routes(text or "")

    def routing_of(npu: int) -> Routing | None:
        names = ("ipv6_address", "ipv6_gateway") if ":" in ips[npu] else ("address", "gateway")
        address, gateway = (saved_setting(conf, npu, name) for name in names)
        is_complete = text is not None
        # The tool saves all that it sets. So the file describes an NPU whose address it holds.
        if _subnet(address, ips[npu]) is None:
            port = read_port(tools, conf, npu, names)
            address, gateway = (port.live.get(name) for name in names)
            is_complete = is_complete and not port.unread
        subnet = _subnet(address, ips[npu])
        own = [route for route in routes if route.physical_id == npu]
        next_hops = [str(route.next_hop) for route in own]
        return (
            Routing(subnet, gateway, next_hops, is_complete, [route.destination for route in own]) if subnet else None
        )

    with ThreadPoolExecutor(len(ips)) as pool:
        return {npu: routing for npu, routing in zip(ips, pool.map(routing_of, ips)) if routing}


def _subnet(address: str | None, ip: str) -> str | None:
    """The subnet of `address`, if that is `ip` with a prefix."""
    if address and address.startswith(f"{ip}/"):
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_interface(address).network)
    return None
