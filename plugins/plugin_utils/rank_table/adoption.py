"""Turns an existing table into inventory hosts and variables, from which the planner builds the same ranks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...module_utils.lists import format_ids
from ..cluster import parse_address
from .values import ServerEntry, ServerList

# The ranges that ascend_device_port and ascend_host_port take.
_LOWEST_PORT = 1024
_HIGHEST_PORTS = {"ascend_device_port": 65534, "ascend_host_port": 65504}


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
    in_pods = table.reads_pods(None)
    hosts = []
    reordered = []
    for server in sorted(table.servers, key=lambda server: min(server.ranks)):
        name = str(server.node.host)
        pod_id = None
        if in_pods and name in table.pod_of:
            pod_id = table.pod_of[name].text("super_pod_id")
        hosts.append(AdoptedHost(name, pod_id, _host_variables(server)))
        if not _in_numeric_order(server):
            reordered.append(name)

    variables: dict[str, Any] = {"ascend_table_version": "1.2" if in_pods else "1.0", **_port_variables(table)}
    if in_pods:
        if all("backup_device_ip" in device.fields for device in table.devices):
            variables["ascend_backup_addresses"] = True
        # Every pod is listed, because the table may split a physical pod, and its ids may be made up.
        pods: dict[str | None, list[str]] = {}
        for host in hosts:
            pods.setdefault(host.pod, []).append(host.name)
        variables["ascend_logical_super_pods"] = pods
    return Adoption(hosts, variables, reordered)


def _host_variables(server: ServerEntry) -> dict[str, Any]:
    variables = {"ascend_devices": format_ids(device.device or 0 for device in server.devices)}
    host_ip = _usable_address(server, "host_ip") or _usable_address(server, "server_id")
    if host_ip:
        variables["ansible_host"] = host_ip
        variables["ascend_host_ip"] = host_ip
    container_ip = _usable_address(server, "container_ip")
    if container_ip and container_ip != host_ip:
        variables["ascend_container_ip"] = container_ip
    return variables


def _usable_address(server: ServerEntry, key: str) -> str | None:
    ip = parse_address(server.node.text(key))
    if ip is None or ip.is_loopback or ip.is_unspecified:
        return None
    return str(ip)


def _port_variables(table: ServerList) -> dict[str, int]:
    """Ports are kept if the planner can write them: one device_port for all, and host_port as a base plus the id."""
    found: dict[str, set[int]] = {"ascend_device_port": set(), "ascend_host_port": set()}
    for device in table.devices:
        found["ascend_device_port"].add(device.number("device_port") or 0)
        found["ascend_host_port"].add((device.number("host_port") or 0) - (device.device or 0))
    variables = {}
    for name, ports in found.items():
        if len(ports) == 1 and _LOWEST_PORT <= min(ports) <= _HIGHEST_PORTS[name]:
            variables[name] = min(ports)
    return variables


def _in_numeric_order(server: ServerEntry) -> bool:
    by_id = sorted(server.devices, key=lambda device: device.device or 0)
    return [device.number("rank_id") for device in by_id] == sorted(server.ranks)
