"""A table of version 1.0 or 1.2, as its rules see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .values import Node


@dataclass(frozen=True)
class Server:
    node: Node
    devices: list[Node]
    ranks: list[int]


@dataclass(frozen=True)
class ServerList:
    node: Node
    version: str
    servers: list[Server]
    devices: list[Node]
    pods: list[Node]
    pod_of: dict[str, Node]

    @property
    def has_pod_data(self) -> bool:
        return "super_pod_list" in self.node.fields or any("super_device_id" in d.fields for d in self.devices)

    def reads_pods(self, generation: str | None) -> bool:
        return self.version == "1.2" and generation in (None, "a3") and "super_pod_list" in self.node.fields


def read_server_list(table: dict[str, Any], version: str) -> ServerList:
    root = Node(table)
    servers = []
    for node in root.children("server_list"):
        devices = node.children("device")
        ranks = [rank for rank in (device.number("rank_id") for device in devices) if rank is not None]
        servers.append(Server(node, devices, ranks))
    pods = root.children("super_pod_list")
    # Where a server is in two pods, HCCL takes the last.
    pod_of = {member.host: pod for pod in pods for member in pod.children("server_list") if member.host is not None}
    return ServerList(root, version, servers, [d for server in servers for d in server.devices], pods, pod_of)
