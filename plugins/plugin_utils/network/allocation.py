"""Gives each NPU its address: the listed one, the valid one that it has, or the lowest free one."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ...module_utils.errors import AscendError
from ...module_utils.facts import Facts
from ...module_utils.hccn_tool import ip_of
from ...module_utils.network.desired import address_with_prefix, plain_address, refused_ranges
from ..cluster import parse_address
from .declaration import Network, Subnet


@dataclass(frozen=True)
class Site:
    """A server whose network is planned. Its NPUs' addresses are `live` and `saved` now, and `addresses` as planned."""

    name: str
    facts: Facts
    network: Network
    live: Mapping[int, str | None]
    saved: Mapping[int, str | None]
    addresses: dict[int, str] = field(default_factory=dict)

    def subnet_of(self, npu: int) -> Subnet:
        subnets = self.network.subnets
        return subnets[npu % len(subnets)]

    @property
    def refused(self) -> list[ipaddress.IPv4Network]:
        return refused_ranges(self.facts.generation, self.facts.super_pod_id is not None)

    @property
    def lacking(self) -> list[int]:
        return [npu for npu in self.live if npu not in self.addresses] if self.network.subnets else []


def take_listed(site: Site) -> None:
    for npu, text in site.network.listed.items():
        if npu not in site.live:
            raise AscendError(f"ascend_npu_addresses has an address for NPU {npu}, which the server lacks. Remove it.")
        ip = plain_address(ip_of(text), f"address of NPU {npu},")
        prefix = text.partition("/")[2] or next((str(net.prefixlen) for net in site.network.subnets if ip in net), "")
        if not prefix:
            raise AscendError(f"{ip} is in no subnet of ascend_network. Add the subnet, or write it with its prefix.")
        site.addresses[npu] = str(address_with_prefix(f"{ip}/{prefix}"))
    if site.lacking and site.facts.generation == "910a" and len(site.network.subnets) != 4:
        raise AscendError("A 910A needs four subnets, for NPUs 0/4, 1/5, 2/6 and 3/7. Make subnet a list of four.")


def keep_valid(sites: Iterable[Site], reserved: set[str]) -> None:
    """Of two NPUs with one address a busy one keeps it, and otherwise the first. `reserved` grows by what is kept."""
    busy = {(site.name, one.physical_id) for site in sites for one in site.facts.devices if one.processes}
    holders = [(site, npu) for site in sites for npu in site.lacking]
    holders.sort(key=lambda holder: (holder[0].name, holder[1]) not in busy)
    claims = [(site, npu, site.live[npu]) for site, npu in holders] + [
        (site, npu, site.saved[npu]) for site, npu in holders
    ]
    for site, npu, address in claims:
        ip = parse_address(ip_of(address or ""))
        if ip and npu not in site.addresses and str(ip) not in reserved and _is_usable(ip, site.subnet_of(npu), site):
            site.addresses[npu] = f"{ip}/{site.subnet_of(npu).prefixlen}"
            reserved.add(str(ip))


class Allocator:
    """Hands out addresses that nothing holds, lowest first."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._queues: dict[object, Iterator[str]] = {}

    def fill(self, site: Site) -> None:
        for npu in site.lacking:
            subnet = site.subnet_of(npu)
            queue = self._queues.setdefault((subnet, *site.refused), self._free(subnet, site))
            ip = next(queue, None)
            if ip is None:
                kept = [str(refused) for refused in site.refused if refused.overlaps(subnet)]
                why = f" (hccn_tool refuses {', '.join(kept)} on this hardware)" if kept else ""
                raise AscendError(f"{subnet} has no free address for NPU {npu}{why}. Use a larger or another subnet.")
            self._taken.add(ip)
            site.addresses[npu] = f"{ip}/{subnet.prefixlen}"

    def _free(self, subnet: Subnet, site: Site) -> Iterator[str]:
        number = int(subnet.network_address) + 1
        while number < int(subnet.broadcast_address):
            ip = type(subnet.network_address)(number)
            refused = next((one for one in site.refused if ip in one), None)
            if refused is None and str(ip) not in self._taken:
                yield str(ip)
            number = int(refused.broadcast_address) + 1 if refused else number + 1


def _is_usable(ip: ipaddress.IPv4Address | ipaddress.IPv6Address, subnet: Subnet, site: Site) -> bool:
    inside = ip in subnet and ip not in (subnet.network_address, subnet.broadcast_address)
    return inside and not any(ip in refused for refused in site.refused)
