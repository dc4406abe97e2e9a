"""Groups servers into fabrics: sets of servers whose NPUs should all reach each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ...module_utils.facts import ROCE_GENERATIONS, Device
from ...module_utils.network.ports import Port
from ..cluster import JobServer, Server

T = TypeVar("T", bound=Hashable)

_SETTINGS_WITH_IPV6_FORM = ("address", "gateway", "netdetect")


@dataclass(frozen=True)
class Npu:
    """An NPU with its server and its network port. `id` is the physical id."""

    job_server: JobServer
    id: int
    device: Device
    port: Port

    def live(self, name: str) -> str | None:
        """The value that a setting of the port has now, or None if it is unset or unknown."""
        return self.port.live.get(self.setting(name))

    def setting(self, name: str) -> str:
        """The setting's key, which is its IPv6 form if the NPU has an IPv6 address."""
        if name in _SETTINGS_WITH_IPV6_FORM and ":" in (self.device.ip or ""):
            return f"ipv6_{name}"
        return name


@dataclass(frozen=True)
class Fabric:
    job_servers: list[JobServer]
    npus: list[Npu]

    @property
    def has_several_servers(self) -> bool:
        return len(self.job_servers) > 1

    @property
    def roce_npus(self) -> list[Npu]:
        """The NPUs that have a RoCE address. The others, common in super pods, are not expected to have a link."""
        return [npu for npu in self.npus if npu.device.ip]

    def rail(self, npu: Npu) -> int:
        """The number of the NPU's subnet. A 910A has four, which need not reach each other."""
        return npu.id % 4 if npu.job_server.generation == "910a" else 0


def find_fabrics(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], jobs: Iterable[list[str]]
) -> list[Fabric]:
    """Servers of one generation are in one fabric if jobs connect them. `jobs` holds each job's servers.

    A server that is in no job is a spare, and joins the first fabric of its generation.
    """
    generations = {}
    for name, job_server in job_servers.items():
        if job_server.generation in ROCE_GENERATIONS:
            generations[name] = job_server.generation

    fabrics = []
    for names in components(generations, _connections(generations, jobs)):
        members = [job_servers[name] for name in names]
        npus = []
        for member in members:
            ports = servers[member.name].ports
            for npu, device in member.devices.items():
                npus.append(Npu(member, npu, device, ports.get(npu, Port())))
        fabrics.append(Fabric(members, npus))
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
