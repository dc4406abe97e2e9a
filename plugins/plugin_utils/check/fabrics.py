"""Groups servers into fabrics: sets of servers whose NPUs should all reach each other."""

from __future__ import annotations

import ipaddress
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from ...module_utils.facts import ROCE_GENERATIONS
from ...module_utils.network.addressing import Addressing, Routing
from ...module_utils.network.ports import Port
from ..cluster import JobServer, Server
from ..network.subnets import has_next_hop, rail_of
from ..server_faults import NpuPort

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Npu(NpuPort):
    job_server: JobServer


@dataclass(frozen=True)
class Fabric:
    """`addressing` is by server. `has_unread_peers`: a dead server, or one outside --limit, may belong to it too."""

    job_servers: list[JobServer]
    npus: list[Npu]
    addressing: Mapping[str, Addressing]
    has_unread_peers: bool = False

    @property
    def has_several_servers(self) -> bool:
        return len(self.job_servers) > 1 or self.has_unread_peers

    @property
    def roce_npus(self) -> list[Npu]:
        """The NPUs that have a RoCE address. The others, common in super pods, are not expected to have a link."""
        return [npu for npu in self.npus if npu.device.ip]

    @cached_property
    def routing(self) -> dict[str, dict[int, Routing]]:
        """By server and NPU, with the subnet and the gateway that the port has now."""
        found: dict[str, dict[int, Routing]] = {server.name: {} for server in self.job_servers}
        for npu in self.roce_npus:
            host = npu.host
            routing = self.addressing[host].routing.get(npu.id)
            address = npu.live("address")
            if routing and address and npu.setting("gateway") not in npu.port.unread:
                subnet = str(ipaddress.ip_interface(address).network)
                routing = replace(routing, subnet=subnet, gateway=npu.live("gateway"))
            if routing:
                found[host][npu.id] = routing
        return found

    @cached_property
    def pod_of(self) -> dict[str, int]:
        """The super pod of each server that is in one."""
        return {one.name: one.facts.super_pod_id for one in self.job_servers if one.facts.super_pod_id is not None}

    @cached_property
    def needs_roce(self) -> bool:
        return len(self.pod_of) < len(self.job_servers) or len(set(self.pod_of.values())) > 1

    def rail(self, npu: Npu) -> Hashable:
        """NPUs of one rail should reach each other over RoCE. Within one super pod, subnets may be apart."""
        if not self.needs_roce:
            routing = self.routing[npu.host].get(npu.id)
            if routing and not has_next_hop(routing):
                return routing.subnet
        return rail_of(npu.job_server, npu.id)


def find_fabrics(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], jobs: list[list[str]]
) -> list[Fabric]:
    """Servers of one generation are in one fabric if jobs connect them. `jobs` holds each job's servers.

    A server that is in no job is a spare, and joins the first fabric of its generation.
    """
    generations = {}
    for name, job_server in job_servers.items():
        if job_server.generation in ROCE_GENERATIONS:
            generations[name] = job_server.generation

    with_unread_peers = _with_unread_peers(generations, servers, jobs)
    fabrics = []
    for names in components(generations, _connections(generations, jobs)):
        members = [job_servers[name] for name in names]
        npus = []
        for member in members:
            ports = servers[member.name].ports
            for npu, device in member.devices.items():
                npus.append(Npu(member.name, npu, device, ports.get(npu, Port()), member))
        addressing = {name: servers[name].addressing for name in names}
        fabrics.append(Fabric(members, npus, addressing, not with_unread_peers.isdisjoint(names)))
    return fabrics


def components(nodes: Iterable[T], edges: Iterable[tuple[T, T]]) -> list[list[T]]:
    """The connected components of a graph, in the order of `nodes`."""
    parent: dict[T, T] = {}

    def root(node: T) -> T:
        while parent.setdefault(node, node) != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for one, other in edges:
        parent[root(one)] = root(other)
    parts: dict[T, list[T]] = {}
    for node in nodes:
        parts.setdefault(root(node), []).append(node)
    return list(parts.values())


def _with_unread_peers(
    generations: Mapping[str, str], servers: Mapping[str, Server], jobs: list[list[str]]
) -> set[str]:
    """The servers that share a job with one that this run did not read, or that may be its spare."""
    unread = {name: server.facts for name, server in servers.items() if not server.in_run or server.facts is None}
    hosts = set()
    spares = set(generations)
    for job_hosts in jobs:
        spares.difference_update(job_hosts)
        if any(host in unread for host in job_hosts):
            hosts.update(job_hosts)
    unread_generations = {facts.generation if facts else None for facts in unread.values()}
    hosts.update(host for host in spares if unread_generations & {generations[host], None})
    return hosts


def _connections(generations: Mapping[str, str], jobs: Iterable[list[str]]) -> list[tuple[str, str]]:
    """Pairs of servers that belong to one fabric. `generations` holds the generation of each server with RoCE."""
    pairs = []
    in_a_job = set()
    for hosts in jobs:
        first_in_job: dict[str, str] = {}
        for host in hosts:
            if host in generations:
                in_a_job.add(host)
                pairs.append((host, first_in_job.setdefault(generations[host], host)))

    first_of_generation: dict[str, str] = {}
    for host, generation in generations.items():
        if host in in_a_job:
            first_of_generation.setdefault(generation, host)
    for host, generation in generations.items():
        if host not in in_a_job:
            pairs.append((host, first_of_generation.setdefault(generation, host)))
    return pairs
