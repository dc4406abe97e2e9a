"""Groups the servers whose NPUs should reach each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ...module_utils.facts import ROCE_GENERATIONS, Device
from ...module_utils.network.ports import Port
from ..cluster import JobServer, Server


@dataclass(frozen=True)
class Npu:
    job_server: JobServer
    id: int
    device: Device
    port: Port

    def live(self, name: str) -> str | None:
        """A setting, in the family of the NPU's address."""
        return self.port.live.get(self.setting(name))

    def setting(self, name: str) -> str:
        in_ipv6 = ":" in (self.device.ip or "") and name in ("address", "gateway", "netdetect")
        return f"ipv6_{name}" if in_ipv6 else name


@dataclass(frozen=True)
class Fabric:
    job_servers: list[JobServer]
    npus: list[Npu]

    @property
    def roce_npus(self) -> list[Npu]:
        """An NPU without a RoCE address, as in many a super pod, is not expected to have a link."""
        return [npu for npu in self.npus if npu.device.ip]

    def rail(self, npu: Npu) -> int:
        """A 910A has four subnets, which need not reach each other."""
        return npu.id % 4 if npu.job_server.generation == "910a" else 0


def find_fabrics(
    job_servers: Mapping[str, JobServer], servers: Mapping[str, Server], jobs: Iterable[list[str]]
) -> list[Fabric]:
    """Servers of one generation that jobs tie together. One that is in no job is a spare for the first such group."""
    wired = {name: job_server for name, job_server in job_servers.items() if job_server.generation in ROCE_GENERATIONS}
    ties, employed = [], set()
    for number, hosts in enumerate(jobs):
        employed.update(hosts)
        ties += [(host, f"{number} {wired[host].generation}\0") for host in hosts if host in wired]
    first: dict[str, str] = {}
    for name in sorted(wired, key=lambda name: name not in employed):
        first.setdefault(wired[name].generation, name)
    ties += [(name, first[job_server.generation]) for name, job_server in wired.items() if name not in employed]
    fabrics = []
    for part in components(wired, ties):
        members = [wired[name] for name in part]
        npus = [
            Npu(job_server, npu, device, servers[job_server.name].ports.get(npu, Port()))
            for job_server in members
            for npu, device in job_server.devices.items()
        ]
        fabrics.append(Fabric(members, npus))
    return fabrics


T = TypeVar("T", bound=Hashable)


def components(nodes: Iterable[T], edges: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In the order of `nodes`. An edge may pass through a node that is not among them."""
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
