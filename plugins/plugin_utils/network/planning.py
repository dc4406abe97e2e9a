"""Plans the NPU network of the whole cluster. A server with an error is left as it is, and the others go ahead."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...module_utils.errors import FAILED, AscendError
from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.hccn_tool import ip_of
from ...module_utils.network.desired import as_settings
from ..cluster import Server
from ..findings import Finding, error, join_names, npus
from .allocation import Allocator, Site, keep_valid, take_listed
from .declaration import Network, read_network


@dataclass(frozen=True)
class ServerNetwork:
    """`wishes` are the module npu_network's `devices`. `pending` holds the settings that differ, by NPU."""

    devices: list[dict[str, Any]]
    pending: dict[int, dict[str, str]]
    force: bool

    @property
    def new_addresses(self) -> dict[int, str]:
        return {
            npu: value for npu, due in self.pending.items() for name, value in due.items() if name.endswith("address")
        }


@dataclass(frozen=True)
class NetworkPlan:
    """`servers` have the planned addresses in their facts, so that tables are planned on these."""

    networks: dict[str, ServerNetwork]
    servers: dict[str, Server]
    findings: list[Finding]


def plan_network(
    servers: Mapping[str, Server],
    chosen: Collection[str],
    others: Mapping[str, Mapping[str, Any]],
    protect_running_jobs: bool,
) -> NetworkPlan:
    """Only `chosen` servers change. `others` holds the variables of the cluster's servers outside the play."""
    planner = _Planner(servers)
    for name in chosen:
        planner.attempt(name, partial(planner.add_site, servers[name]))
    planner.assign(others)
    for site in list(planner.sites.values()):
        planner.attempt(site.name, partial(planner.wish, site, protect_running_jobs))
    planner.refuse_duplicates()
    patched = {name: _with_addresses(server, planner.sites.get(name)) for name, server in servers.items()}
    return NetworkPlan({name: planner.networks[name] for name in planner.sites}, patched, planner.findings)


class _Planner:
    def __init__(self, servers: Mapping[str, Server]) -> None:
        self.sites: dict[str, Site] = {}
        self.networks: dict[str, ServerNetwork] = {}
        self.findings: list[Finding] = []
        self._servers = servers

    def attempt(self, name: str, step: Callable[[], None]) -> None:
        try:
            step()
        except AscendError as refusal:
            self._refuse(name, str(refusal))

    def add_site(self, server: Server) -> None:
        network, facts = read_network(server.variables), server.facts
        if network is None or facts is None or facts.generation not in ROCE_GENERATIONS or not server.in_run:
            return
        facts.require_npus()
        if server.saved_addresses is None:
            raise AscendError("/etc/hccn.conf cannot be read. Run with become; if it is missing, create or mount it.")
        for npu, port in server.ports.items():
            if network.address_name in port.unread:
                raise AscendError(f"The address of NPU {npu} cannot be read: {port.unread[network.address_name]}.")
        live = {npu: port.live.get(network.address_name) for npu, port in server.ports.items()}
        saved = {npu: port.saved.get(network.address_name) for npu, port in server.ports.items()}
        site = Site(server.name, facts, network, live, saved)
        take_listed(site)
        self.sites[server.name] = site

    def assign(self, others: Mapping[str, Mapping[str, Any]]) -> None:
        if not self.sites:
            return
        sites = list(self.sites.values())
        reserved = {ip for server in self._servers.values() for ip in self._fixed_addresses(server)}
        declared = {
            name: _declared(one)
            for name, one in {**{s.name: s.variables for s in self._servers.values()}, **others}.items()
        }
        reserved.update(
            ip_of(one) for network in declared.values() for one in (*network.listed.values(), *network.gateways)
        )
        reserved.update(ip_of(one) for site in sites for one in site.addresses.values())
        keep_valid(sites, reserved)
        # An address that moves away is not handed out in the same run: its holder may fail to give it up.
        in_use = {ip_of(one) for site in sites for one in (*site.live.values(), *site.network.netdetect) if one}
        in_use.update(
            ip for server in self._servers.values() for ip in (server.saved_addresses or {}).get("netdetect", ())
        )
        allocator = Allocator(reserved | in_use)
        unknown = [*(name for name, server in self._servers.items() if _is_unaccounted(server)), *others]
        subnets = {name: declared[name].subnets for name in unknown}
        for site in (site for site in sites if site.lacking):
            rivals = [name for name, theirs in subnets.items() if _may_share(theirs, site.network)]
            if rivals:
                self._refuse(
                    site.name,
                    f"No address is allocated for {npus(site.lacking)} while those of {join_names(rivals)} are unknown. "
                    "Run on all servers, with the dead ones out of the group; or set this one's ascend_npu_addresses.",
                )
            else:
                self.attempt(site.name, partial(allocator.fill, site))

    def wish(self, site: Site, protect_running_jobs: bool) -> None:
        ports, wishes, pending = self._servers[site.name].ports, [], {}
        for npu in site.live:
            wish = _wish(site, npu)
            try:
                desired = as_settings(wish, site.facts.generation, site.facts.super_pod_id is not None)
            except AscendError as refusal:
                raise AscendError(f"NPU {npu}: {refusal}") from None
            wishes.append(wish)
            if ports[npu].pending(desired):
                pending[npu] = {name: desired[name] for name in ports[npu].pending(desired)}
        busy = [
            one.physical_id or 0 for one in site.facts.devices if one.physical_id in pending and one.processes != ()
        ]
        if busy and protect_running_jobs and not site.network.force:
            raise AscendError(
                f"Processes run on {npus(busy)}, whose settings would change. "
                "Stop them, or set force in ascend_network."
            )
        self.networks[site.name] = ServerNetwork(wishes, pending, site.network.force)

    def refuse_duplicates(self) -> None:
        """A refused server keeps its addresses, which may in turn stand in another's way."""
        while self.sites:
            holders: dict[str, list[tuple[str, int]]] = {}
            for name, server in self._servers.items():
                planned = self.sites[name].addresses if name in self.sites else {}
                for npu, address in {**_live_addresses(server), **planned}.items():
                    holders.setdefault(ip_of(address), []).append((name, npu))
            clashes = {
                name: (npu, ip, next(other for other in places if other != (name, npu)))
                for ip, places in holders.items()
                for name, npu in (places if len(places) > 1 else ())
                if name in self.sites and npu in self.sites[name].addresses
            }
            for name, (npu, ip, (other, other_npu)) in clashes.items():
                self._refuse(name, f"NPU {npu} would share {ip} with NPU {other_npu} of {other}. Give each its own.")
            if not clashes:
                return

    def _fixed_addresses(self, server: Server) -> list[str]:
        """What stays as it is: the host's own, gateways, and those of unseen NPUs and of unplanned servers."""
        seen = {"netdetect", *(map(str, server.ports) if server.name in self.sites else ())}
        saved = [ip for npu, ips in (server.saved_addresses or {}).items() if npu not in seen for ip in ips]
        live = [] if server.name in self.sites else list(map(ip_of, _live_addresses(server).values()))
        return [*saved, *live, *([server.facts.host_ip] if server.facts and server.facts.host_ip else [])]

    def _refuse(self, name: str, message: str) -> None:
        self.sites.pop(name, None)
        self.findings.append(error("network-refused", message, "", host=name))


def _wish(site: Site, npu: int) -> dict[str, Any]:
    network, address = site.network, site.addresses.get(npu) or site.live[npu]
    wish = {"physical_id": npu, "address": site.addresses.get(npu), **network.port}
    if address is None and (network.gateways or network.netdetect):
        raise AscendError(
            f"NPU {npu} has no address, which a gateway or netdetect needs. Add subnet to ascend_network."
        )
    subnet = ipaddress.ip_interface(address).network if address else ()
    gateway = next((one for one in network.gateways if ipaddress.ip_address(one) in subnet), None)
    if network.gateways and gateway is None and site.facts.generation != "910a":
        raise AscendError(f"No gateway of ascend_network is in the subnet of NPU {npu}, {subnet}. Add one.")
    # A 910A keeps one default gateway for each group of four, and setting another removes it.
    if site.facts.generation != "910a" or npu == min(one for one in site.live if one // 4 == npu // 4):
        wish["gateway"] = gateway
    if network.netdetect == ("gateway",):
        wish["netdetect"] = gateway
    elif len(network.netdetect) == max(site.live) + 1:
        wish["netdetect"] = network.netdetect[npu]
    elif network.netdetect:
        near = (one for one in network.netdetect if ipaddress.ip_address(one) in subnet)
        wish["netdetect"] = next(near, network.netdetect[0])
    return {key: value for key, value in wish.items() if value is not None}


def _live_addresses(server: Server) -> dict[int, str]:
    devices = server.facts.devices if server.facts else ()
    return {one.physical_id: one.ip for one in devices if one.physical_id is not None and one.ip}


def _is_unaccounted(server: Server) -> bool:
    """Cached facts do not count: they may be older than the server's addresses."""
    facts = server.facts
    if facts is None or facts.why("devices"):
        return True
    if facts.generation not in ROCE_GENERATIONS:
        return False
    return not server.in_run or any(one.fact == "ip" and one.cause == FAILED for one in facts.unknown)


def _declared(variables: Mapping[str, Any]) -> Network:
    try:
        return read_network(variables) or Network()
    except AscendError:
        return Network()


def _may_share(theirs: tuple[Any, ...], network: Network) -> bool:
    return not theirs or any(
        one.version == ours.version and one.overlaps(ours) for one in theirs for ours in network.subnets
    )


def _with_addresses(server: Server, site: Site | None) -> Server:
    if site is None:
        return server
    devices = tuple(
        replace(one, ip=ip_of(site.addresses[one.physical_id])) if one.physical_id in site.addresses else one
        for one in site.facts.devices
    )
    return replace(server, facts=replace(site.facts, devices=devices))
