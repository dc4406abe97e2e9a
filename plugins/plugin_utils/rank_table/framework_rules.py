"""What MindIE and MindSpore demand of a table, beyond HCCL."""

from __future__ import annotations

from collections.abc import Iterator

from ..findings import Finding, counted, shown
from .context import Context
from .server_list import ServerList
from .values import address, minority, repeats

_MINDIE_SERVERS = 60
_MINDIE_RANKS = 512


def _mindie_size(table: ServerList, context: Context) -> Iterator[Finding]:
    root, servers = table.node, len(table.servers)
    if servers == 1:
        message = "MindIE takes no table for one server."
        yield root.error("server_list", "mindie-servers", message, "Unset RANK_TABLE_FILE.")
    if servers > _MINDIE_SERVERS:
        message = f"MindIE takes at most {_MINDIE_SERVERS} servers, not {servers}."
        yield root.error("server_list", "mindie-servers", message, "Split the job.")
    if len(table.devices) > _MINDIE_RANKS:
        message = f"MindIE takes at most {_MINDIE_RANKS} ranks, not {len(table.devices)}."
        yield root.error("server_list", "mindie-ranks", message, "Split the job.")
    if "server_count" not in root.fields:
        yield root.error("server_count", "mindie-key", "MindIE needs server_count.", "Add it.")
    for server, usual in minority(table.servers, lambda server: len(server.devices) or None):
        message = f"The server has {counted(len(server.devices), 'NPU')}, and others have {len(usual.devices)}."
        yield server.node.error("device", "mindie-uneven", message, "MindIE needs the same number on every server.")


def _mindie_servers(table: ServerList, context: Context) -> Iterator[Finding]:
    for index, server in enumerate(table.servers):
        node = server.node
        if node.host is not None and address(node.host) is None:
            message = f"MindIE needs an IP address as server_id, not {shown(node.host)}."
            yield node.error("server_id", "mindie-server-id", message, "Write the server's address.")
        if not node.text("container_ip"):
            fix = "Add it; on bare metal or with host networking it is the server's address."
            yield node.error("container_ip", "mindie-key", "MindIE needs container_ip.", fix)
        if index and 0 in server.ranks:
            message = "MindIE takes the first server for the master, but this one holds rank 0."
            yield node.error("", "mindie-master", message, "Put it first.")
        for device in server.devices:
            if device.fields.get("device_ip", "") == "":
                yield device.error("device_ip", "mindie-key", "MindIE needs device_ip.", "Add it.")
    for server, first in repeats(table.servers, lambda server: server.node.text("container_ip") or None):
        message = f"MindIE finds a server by its container_ip, and this one is also at {first.node.path}."
        yield server.node.error("container_ip", "mindie-container-ip", message, "Give each server its own.")


def _mindspore(table: ServerList, context: Context) -> Iterator[Finding]:
    for server in table.servers:
        if not server.node.text("pod_ip"):
            message = "Without pod_ip on every server, MindSpore's scheduler ignores the table's ranks."
            yield server.node.warning("pod_ip", "mindspore-pod-ip", message, "Add the address that the job uses.")
        ids = [device.device for device in server.devices if device.device is not None]
        if ids != sorted(ids):
            message = "MindSpore takes devices by their position, and these are not in numeric order."
            yield server.node.warning("device", "mindspore-order", message, "Sort them by device_id.")


RULES = {"mindie": (_mindie_size, _mindie_servers), "mindspore": (_mindspore,)}
