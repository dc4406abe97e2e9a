"""Finds NPUs that must reach each other over RoCE, but are in different subnets with no gateway between them."""

from __future__ import annotations

import ipaddress
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter

from ...module_utils.network.addressing import Routing
from ..cluster import JobServer, is_routable, parse_address
from ..findings import ERROR, WARNING, Finding, join_names, npus
from .declaration import Subnet

_FIX = "Put them in one subnet, or give each subnet a gateway. Both can be set in ascend_network."


@dataclass(frozen=True)
class Endpoint:
    """An NPU's RoCE port. Traffic within one `island`, a server or a super pod, does not use RoCE.

    `subnet` is unknown for a server with cached facts. `is_routed` is None if the gateway or the routes are unknown.
    `reach` holds the subnets that it can send to, if it has only static routes.
    """

    host: str
    npu: int
    island: Hashable
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    subnet: Subnet | None
    is_routed: bool | None
    reach: frozenset[Subnet] = frozenset()


def check_subnets(
    job_servers: Sequence[JobServer], routing: Mapping[str, Mapping[int, Routing]], pod_of: Mapping[str, Hashable]
) -> Iterator[Finding]:
    """One finding for each server outside the most common subnet. `routing` and `pod_of` are by server."""
    if len(job_servers) < 2 or _share_one_subnet(job_servers, routing):
        return
    rails: dict[Hashable, list[Endpoint]] = {}
    for server in job_servers:
        island = ("pod", pod_of[server.name]) if server.name in pod_of else server.name
        for endpoint in _endpoints(server, routing[server.name], island):
            # Other rules report mixed generations and IP families.
            key = (server.generation, endpoint.ip.version, rail_of(server, endpoint.npu))
            rails.setdefault(key, []).append(endpoint)
    rails = {key: _without_short_routes(rail) for key, rail in rails.items()}

    for severity, is_routed in ((ERROR, False), (WARNING, None)):
        by_host: dict[str, list[tuple[Endpoint, Endpoint]]] = {}
        for rail in rails.values():
            for endpoint, peer in _separated_pairs(rail, is_routed):
                by_host.setdefault(endpoint.host, []).append((endpoint, peer))
        for pairs in by_host.values():
            yield _finding(severity, pairs)
        if by_host:
            return


def rail_of(server: JobServer, npu: int) -> int:
    """The number of the NPU's subnet. A 910A has four, which need not reach each other."""
    return npu % 4 if server.generation == "910a" else 0


def has_next_hop(routing: Routing) -> bool:
    subnet = parse_subnet(routing.subnet)
    for text in (routing.gateway, *routing.next_hops):
        ip = parse_address(text)
        if ip and ip in subnet:
            return True
    return False


@lru_cache(maxsize=1 << 15)
def parse_subnet(text: str) -> Subnet:
    return ipaddress.ip_network(text)


def _share_one_subnet(job_servers: Sequence[JobServer], routing: Mapping[str, Mapping[int, Routing]]) -> bool:
    """The usual case, which needs no address to be parsed."""
    subnets: set[str | None] = set()
    for server in job_servers:
        own = routing[server.name]
        subnets.update(own[npu].subnet if npu in own else None for npu in server.devices)
    return len(subnets) == 1


def _endpoints(server: JobServer, routing: Mapping[int, Routing], island: Hashable) -> Iterator[Endpoint]:
    routed = {npu for npu in routing if has_next_hop(routing[npu])}
    groups: set[int] = set()
    if server.generation == "910a":
        # A 910A keeps one default gateway for each group of four.
        groups = {npu // 4 for npu in routed if routing[npu].gateway}
        routed.update(npu for npu in routing if npu // 4 in groups)
    for npu, device in server.devices.items():
        ip = parse_address(device.ip)
        if ip is None or not is_routable(ip):
            continue
        if npu not in routing:
            yield Endpoint(server.name, npu, island, ip, None, None)
            continue
        is_known = npu in routed or routing[npu].is_complete
        subnet = parse_subnet(routing[npu].subnet)
        reach = _static_reach(routing[npu]) if npu in routed and npu // 4 not in groups else frozenset()
        yield Endpoint(server.name, npu, island, ip, subnet, npu in routed if is_known else None, reach)


def _static_reach(routing: Routing) -> frozenset[Subnet]:
    """The NPU's subnet and those that its routes lead to. Empty if it has a gateway, or a destination is unknown."""
    if not routing.destinations or not routing.is_complete or has_next_hop(replace(routing, next_hops=())):
        return frozenset()
    subnet = parse_subnet(routing.subnet)
    reach = {subnet}
    for next_hop, destination in zip(routing.next_hops, routing.destinations):
        if ipaddress.ip_address(next_hop) in subnet:
            if destination is None:
                return frozenset()
            reach.add(parse_subnet(destination))
    return frozenset(reach)


def _without_short_routes(rail: list[Endpoint]) -> list[Endpoint]:
    """Static routes count as a gateway only if they lead to all NPUs of the other islands."""
    missed_islands: dict[frozenset[Subnet], set[Hashable]] = {}
    checked = []
    for endpoint in rail:
        reach = endpoint.reach
        if reach and reach not in missed_islands:
            missed_islands[reach] = {peer.island for peer in rail if not any(peer.ip in subnet for subnet in reach)}
        falls_short = reach and missed_islands[reach] - {endpoint.island}
        checked.append(replace(endpoint, is_routed=False) if falls_short else endpoint)
    return checked


def _separated_pairs(rail: list[Endpoint], is_routed: bool | None) -> Iterator[tuple[Endpoint, Endpoint]]:
    """Each endpoint to blame, with a peer: one of the two has this `is_routed`, and the other is outside its subnet."""
    confined = [endpoint for endpoint in rail if endpoint.subnet and endpoint.is_routed is is_routed]
    if not confined:
        return
    # A subnet is a range. So instead of all pairs, it is enough to try the outermost addresses and innermost subnets.
    peers = _extremes(rail, attrgetter("ip"))
    peers += _extremes(confined, attrgetter("subnet.network_address"))
    peers += _extremes(confined, attrgetter("subnet.broadcast_address"))
    usual = Counter(endpoint.subnet for endpoint in rail if endpoint.subnet).most_common(1)[0][0]

    def cannot_send(source: Endpoint, target: Endpoint) -> bool:
        return source.subnet is not None and source.is_routed is is_routed and target.ip not in source.subnet

    for endpoint in rail:
        if endpoint.subnet == usual:
            continue
        for peer in peers:
            if peer.island != endpoint.island and (cannot_send(endpoint, peer) or cannot_send(peer, endpoint)):
                # A server with cached facts is not in the run, so the one that is gets the finding.
                yield (endpoint, peer) if endpoint.subnet else (peer, endpoint)
                break


def _extremes(endpoints: list[Endpoint], key: Callable[[Endpoint], int]) -> list[Endpoint]:
    """The lowest and the highest, each also from outside its own island."""
    found = []
    for pick in (min, max):
        best = pick(endpoints, key=key)
        others = [endpoint for endpoint in endpoints if endpoint.island != best.island]
        found += [best, pick(others, key=key, default=best)]
    return found


def _finding(severity: str, pairs: list[tuple[Endpoint, Endpoint]]) -> Finding:
    endpoint, peer = pairs[0]
    ids = sorted({own.npu for own, _peer in pairs})
    subnets = join_names(dict.fromkeys(str(own.subnet) for own, _peer in pairs))
    place = f"is in {peer.subnet}" if peer.subnet else f"has {peer.ip}"
    unrouted = join_names([one.host for one in (endpoint, peer) if one.subnet and not one.is_routed])
    message = f"{npus(ids)} {'is' if len(ids) == 1 else 'are'} in {subnets}, and NPU {peer.npu} of {peer.host} {place}."
    if severity == ERROR:
        message += f" They cannot connect, as there is no gateway on {unrouted}."
        if any(one.reach and not one.is_routed for one in (endpoint, peer)):
            message += " The saved routes there do not lead to all other NPUs."
        fix = _FIX
    else:
        message += f" The gateway or the routes on {unrouted} cannot be read."
        fix = "Run with become, and make sure that /etc/hccn.conf is there."
    device = ids[0] if len(ids) == 1 else None
    return Finding(
        severity,
        "subnet-differs",
        message,
        fix,
        host=endpoint.host,
        device=device,
        peers=[peer.host],
        is_unknown=severity != ERROR,
    )
