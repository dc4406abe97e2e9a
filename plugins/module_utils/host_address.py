"""The addresses under which a server appears in a rank table, and its interface. Nothing here sends a packet."""

from __future__ import annotations

import ipaddress
import re
import socket
from dataclasses import dataclass
from functools import partial

from .errors import NOT_SET, UNSUPPORTED, AscendError, UnreadableError
from .facts import Unknowns
from .host import Host


@dataclass(frozen=True)
class Identity:
    host_ip: str | None
    host_interface: str | None
    container_ip: str | None


def find_identity(host: Host, given_ip: str | None, unknowns: Unknowns) -> Identity:
    # MindIE's guides export HOST_IP on bare metal too, where a stale one must not win.
    in_pod = "POD_IP" in host.environ or "KUBERNETES_SERVICE_HOST" in host.environ
    container_ip = unknowns.attempt("container_ip", partial(_from_environment, host, "POD_IP")) if in_pod else None
    if given_ip:
        try:
            host_ip: str | None = str(ipaddress.ip_address(given_ip.strip()))
        except ValueError:
            raise AscendError(f"The host address {given_ip!r} is not an IP address. Correct ascend_host_ip.") from None
    elif in_pod and host.environ.get("HOST_IP"):
        host_ip = unknowns.attempt("host_ip", partial(_from_environment, host, "HOST_IP"))
    else:
        address = unknowns.attempt("host_ip", partial(default_address, host))
        return Identity(address.ip if address else None, address.interface if address else None, container_ip)
    interface = unknowns.attempt("host_interface", partial(interface_of, host, host_ip)) if host_ip else None
    return Identity(host_ip, interface, container_ip)


def _from_environment(host: Host, variable: str) -> str | None:
    text = host.environ.get(variable, "").strip()
    try:
        return str(ipaddress.ip_address(text)) if text else None
    except ValueError:
        raise UnreadableError(f"{variable} is {text[:60]!r}, not an IP address", f"Correct {variable}.") from None


_FIX = "Set ascend_host_ip for this server."


@dataclass(frozen=True)
class Address:
    ip: str
    prefix: int
    interface: str


@dataclass(frozen=True)
class Route:
    interface: str
    gateway: str | None
    source: str | None
    metric: int


def parse_addresses(text: str) -> list[Address]:
    """`ip -o addr show`: lasting global addresses, each interface's primary one first."""
    pattern = r"^\d+: +(\S+) +inet6? ([0-9a-f.:]+)(?: peer [^/ ]+)?/(\d+) .*scope global(.*)"
    return [
        Address(match[2], int(match[3]), match[1])
        for match in re.finditer(pattern, text, re.MULTILINE)
        if not {"temporary", "deprecated", "dadfailed"} & set(match[4].split())
    ]


def parse_default_routes(text: str) -> list[Route]:
    """`ip -o route show default`."""
    routes = []
    for words in map(str.split, text.splitlines()):
        # Reversed, so that the first hop of a multipath route wins.
        after = dict(reversed(list(zip(words, words[1:]))))
        if words[:1] == ["default"] and "dev" in after and "linkdown" not in words:
            gateway = after.get("inet6") or after.get("via")
            routes.append(Route(after["dev"], gateway, after.get("src"), int(after.get("metric", 0))))
    return routes


def parse_proc(route_text: str, trie_text: str) -> tuple[list[Address], list[Route]]:
    """/proc/net/route and /proc/net/fib_trie: IPv4 only, and blind to which address is the primary one."""
    rows = [row for row in map(str.split, route_text.splitlines()[1:]) if len(row) >= 8]
    routes = [Route(row[0], _dotted(row[2]), None, int(row[6])) for row in rows if row[1] == row[7] == "00000000"]
    subnets = [
        (row[0], ipaddress.ip_network(f"{_dotted(row[1])}/{_dotted(row[7])}", strict=False))
        for row in rows
        if row[2] == "00000000" and row[7] != "00000000"
    ]
    local = dict.fromkeys(re.findall(r"([0-9.]+)\n\s+/32 host LOCAL", trie_text))
    addresses = [
        Address(ip, subnet.prefixlen, interface)
        for ip in local
        for interface, subnet in subnets
        if ipaddress.ip_address(ip) in subnet
    ]
    return addresses, routes


def _dotted(word: str) -> str:
    """The kernel prints an address as a number in the machine's own byte order."""
    return str(ipaddress.IPv4Address(socket.ntohl(int(ipaddress.IPv4Address(int(word, 16))))))


def choose(addresses: list[Address], routes: list[Route], ordered: bool) -> Address:
    """The address on the default route. Without `ordered`, two candidates cannot be told apart."""
    for route in sorted(routes, key=lambda route: route.metric):
        on_route = [address for address in addresses if address.interface == route.interface]
        candidates = (
            [address for address in addresses if address.ip == route.source]
            or [address for address in on_route if _holds(address, route.gateway)]
            or on_route
        )
        if len(candidates) == 1 or (candidates and ordered):
            return candidates[0]
    listed = ", ".join(f"{address.ip} on {address.interface}" for address in addresses[:6]) or "none"
    problem = "the default route names no single address" if routes else "there is no default route"
    raise UnreadableError(f"{problem} (addresses: {listed})", _FIX, NOT_SET)


def _holds(address: Address, other: str | None) -> bool:
    subnet = ipaddress.ip_network(f"{address.ip}/{address.prefix}", strict=False)
    return other is not None and ipaddress.ip_address(other) in subnet


def default_address(host: Host) -> Address:
    """IPv4 wins where the server has a default route in both families."""
    try:
        tool = host.find_tool("ip")
        if tool is None:
            return choose(*_from_proc(host), ordered=False)
        addresses = _addresses(host)
        routes = parse_default_routes(host.run([tool, "-4", "-o", "route", "show", "default"]).text)
        ipv6 = not routes
        routes = routes or parse_default_routes(host.run([tool, "-6", "-o", "route", "show", "default"]).text)
        return choose([one for one in addresses if not routes or (":" in one.ip) == ipv6], routes, ordered=True)
    except ValueError as error:
        raise UnreadableError(f"the routing table cannot be read: {error}", _FIX) from None


def interface_of(host: Host, ip: str) -> str:
    try:
        addresses = _addresses(host)
    except ValueError as error:
        raise UnreadableError(f"the routing table cannot be read: {error}", "Install iproute2.") from None
    if not addresses:
        raise UnreadableError("no interface shows an address", cause=UNSUPPORTED)
    interfaces = {address.interface for address in addresses if address.ip == ip}
    if len(interfaces) != 1:
        raise UnreadableError(f"no single interface here has the address {ip}", "Check ascend_host_ip.", NOT_SET)
    return interfaces.pop()


def _addresses(host: Host) -> list[Address]:
    tool = host.find_tool("ip")
    addresses = parse_addresses(host.run([tool, "-o", "addr", "show"]).text) if tool else _from_proc(host)[0]
    return [address for address in addresses if not ipaddress.ip_address(address.ip).is_loopback]


def _from_proc(host: Host) -> tuple[list[Address], list[Route]]:
    # Container images often lack iproute2.
    addresses, routes = parse_proc(host.read("/proc/net/route") or "", host.read("/proc/net/fib_trie") or "")
    return [address for address in addresses if not address.ip.startswith("127.")], routes
