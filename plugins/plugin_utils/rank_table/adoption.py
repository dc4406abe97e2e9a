"""Finds the hosts and variables under which the planner makes a given table again, rank for rank."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...module_utils.lists import format_ids
from ..cluster import parse_address
from .values import Server, ServerList


@dataclass(frozen=True)
class AdoptedHost:
    name: str
    pod: str | None
    variables: dict[str, Any]


@dataclass(frozen=True)
class Adoption:
    """`hosts` are in rank order. `reordered` names the servers whose NPUs are not ranked in numeric order."""

    hosts: list[AdoptedHost]
    variables: dict[str, Any]
    reordered: list[str]


def adopt(table: ServerList) -> Adoption:
    """The table must be valid."""
    servers = sorted(table.servers, key=lambda server: min(server.ranks))
    in_pods = table.reads_pods(None)
    hosts = []
    for server in servers:
        pod = table.pod_of.get(server.node.host or "") if in_pods else None
        hosts.append(AdoptedHost(str(server.node.host), pod.text("super_pod_id") if pod else None, _own(server)))
    variables: dict[str, Any] = {"ascend_table_version": "1.2" if in_pods else "1.0", **dict(_options(table))}
    if in_pods:
        # Named pod by pod, since the table may split a physical pod, and its ids may be made up.
        pods: dict[str | None, list[str]] = {}
        for host in hosts:
            pods.setdefault(host.pod, []).append(host.name)
        variables["ascend_logical_super_pods"] = pods
    return Adoption(hosts, variables, [str(server.node.host) for server in servers if not _in_numeric_order(server)])


def _own(server: Server) -> dict[str, Any]:
    node = server.node
    variables = {"ascend_devices": format_ids(device.device or 0 for device in server.devices)}
    found = {key: parse_address(node.text(key)) for key in ("server_id", "host_ip", "container_ip")}
    usable = {key: str(ip) for key, ip in found.items() if ip and not ip.is_loopback and not ip.is_unspecified}
    host_ip = usable.get("host_ip") or usable.get("server_id")
    if host_ip:
        variables.update(ansible_host=host_ip, ascend_host_ip=host_ip)
    if usable.get("container_ip", host_ip) != host_ip:
        variables["ascend_container_ip"] = usable["container_ip"]
    return variables


def _options(table: ServerList) -> Iterator[tuple[str, Any]]:
    """Ports are carried over where they follow the planner's scheme."""
    device_ports = {device.number("device_port") or 0 for device in table.devices}
    host_ports = {(device.number("host_port") or 0) - (device.device or 0) for device in table.devices}
    for key, ports, highest in (("device_port", device_ports, 65534), ("host_port", host_ports, 65504)):
        if len(ports) == 1 and 1024 <= min(ports) <= highest:
            yield f"ascend_{key}", min(ports)
    if table.reads_pods(None) and all("backup_device_ip" in device.fields for device in table.devices):
        yield "ascend_backup_addresses", True


def _in_numeric_order(server: Server) -> bool:
    by_id = sorted(server.devices, key=lambda device: device.device or 0)
    return [device.number("rank_id") for device in by_id] == sorted(server.ranks)
