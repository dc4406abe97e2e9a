"""HCCL's rules for the super pods, SDIDs and backup addresses of a 1.2 table."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from ..cluster import parse_address
from ..findings import ERROR, WARNING, Finding, repeats, short_repr
from .context import Context
from .values import BAD_KEY, BAD_VALUE, Node, Server, ServerList, check_length, check_numbers, decimal

_NO_SDID = 0xFFFFFFFF
_READ_SDID = "Write the SDID that this prints: npu-smi info -t spod-info -i CARD -c CHIP"


def _ignored_pod_data(table: ServerList, context: Context) -> Iterator[Finding]:
    if not table.has_pod_data or table.reads_pods(context.generation):
        return
    if context.generation not in (None, "a3"):
        message, fix = "HCCL reads super pod data only on A3.", "Remove it, and set version to 1.0."
    elif table.version != "1.2":
        message, fix = "Under version 1.0, HCCL silently drops the SDIDs and the pod list.", "Set version to 1.2."
    else:
        message, fix = "The table has SDIDs but no super_pod_list.", "Add the list."
    yield table.node.warning("version", "pod-data-ignored", message, fix)


def _pod_ids(table: ServerList, context: Context) -> Iterator[Finding]:
    for pod in table.pods:
        yield from check_length(pod, "super_pod_id", 1, 127, None if pod.text("super_pod_id") else BAD_VALUE)
    for pod, first in repeats(table.pods, lambda pod: pod.text("super_pod_id")):
        message = f"super_pod_id {short_repr(pod.text('super_pod_id'))} is also at {first.path}."
        yield pod.error("super_pod_id", "duplicate-pod", message, "List each pod once.", BAD_VALUE)


def _membership(table: ServerList, context: Context) -> Iterator[Finding]:
    known = {server.node.host for server in table.servers}
    members = [member for pod in table.pods for member in pod.children("server_list") if member.host is not None]
    for member in members:
        if member.host not in known:
            message = "The pod names a server that server_list lacks."
            yield member.error("server_id", "unknown-pod-member", message, "Correct the server_id.", BAD_VALUE)
    for member, first in repeats(members, lambda member: member.host):
        message = f"The server is also at {first.path}, and HCCL silently takes the last."
        yield member.error("server_id", "server-in-two-pods", message, "List it once.")
    for server in table.servers if table.pods else ():
        if server.node.host is not None and server.node.host not in table.pod_of:
            yield server.node.error("", "server-in-no-pod", "The server is in no pod.", "Add it to super_pod_list.")


def _order(table: ServerList, context: Context) -> Iterator[Finding]:
    """A pod's servers stand together, both in the list and by rank."""
    placed = [server for server in table.servers if server.node.host in table.pod_of and server.ranks]
    for order in (placed, sorted(placed, key=lambda server: min(server.ranks))):
        runs = [(path, next(run)) for path, run in groupby(order, lambda server: _pod_path(table, server))]
        strays = [server for (_path, server), _first in repeats(runs, lambda run: run[0])]
        for server in strays:
            message = "Another pod's server stands between this one and the rest of its pod."
            yield server.node.error("", "interleaved-pods", message, "List and number each pod's servers together.")
        if strays:
            return


def _sdids(table: ServerList, context: Context) -> Iterator[Finding]:
    numbered = []
    for server in table.servers:
        odd = []
        for device in server.devices:
            yield from check_numbers(device, "super_device_id")
            sdid = device.number("super_device_id")
            if "super_device_id" not in device.fields or sdid == _NO_SDID:
                yield device.error("super_device_id", "missing-sdid", "The NPU has no SDID.", _READ_SDID)
            elif sdid is not None:
                numbered.append((device, sdid, _pod_path(table, server)))
                if device.device is not None and not _follows_layout(sdid, device.device):
                    odd.append(device)
        if odd:
            message = f"{len(odd)} of the server's SDIDs do not encode their NPU's id, as the driver's do."
            yield odd[0].warning("super_device_id", "sdid-layout", message, _READ_SDID)
    for (device, sdid, _pod), (first, *_rest) in repeats(numbered, lambda entry: entry[2] and entry[1:]):
        message = f"SDID {sdid} is also at {first.path}, in the same pod."
        yield device.error("super_device_id", "duplicate-sdid", message, _READ_SDID)


def _follows_layout(sdid: int, device_id: int) -> bool:
    # 10 bits of server index, 4 of card, 2 of die, 16 of device id.
    return sdid & 0x3FFFFF == (device_id // 2) << 18 | (device_id % 2) << 16 | device_id


def _pod_path(table: ServerList, server: Server) -> str | None:
    pod = table.pod_of.get(server.node.host or "")
    return pod.path if pod else None


def _backups(table: ServerList, context: Context) -> Iterator[Finding]:
    """HCCL reads these only with operator retry on, so without it a fault is a warning."""
    backed = [device for device in table.devices if "backup_device_ip" in device.fields]
    if not backed or context.generation not in (None, "a3"):
        return
    severity = ERROR if context.operator_retry else WARNING
    fix = "Write the address of the other die of the same card."
    holders = {parse_address(device.text("device_ip")): device for device in table.devices}
    for device in backed:
        ip = parse_address(device.text("backup_device_ip"))
        holder = holders.get(ip)
        if ip is None:
            code = BAD_KEY if device.text("backup_device_ip") is None else BAD_VALUE
            message = f"backup_device_ip is {short_repr(device.fields['backup_device_ip'])}, not an IP address."
            yield device.finding(
                severity, "backup_device_ip", "bad-backup", message, fix, code if context.operator_retry else None
            )
        elif holder is None:
            yield device.warning("backup_device_ip", "backup-outside-table", f"No NPU of the table has {ip}.", fix)
        elif holder.host != device.host or device.device is None or holder.device != device.device ^ 1:
            message = f"The backup address {ip} belongs to {holder.path}."
            yield device.finding(severity, "backup_device_ip", "bad-backup", message, fix)
        yield from _backup_port(device, holder, severity)
    for device, first in repeats(backed, lambda device: parse_address(device.text("backup_device_ip"))):
        message = f"The backup address is also at {first.path}."
        yield device.finding(severity, "backup_device_ip", "bad-backup", message, fix)


def _backup_port(device: Node, holder: Node | None, severity: str) -> Iterator[Finding]:
    if "backup_device_port" in device.fields:
        port = device.number("backup_device_port")
        taken = decimal(holder.fields.get("device_port", "16666")) if holder else None
        if port is None or not 1 <= port <= 65535 or port == taken:
            message = f"backup_device_port is {short_repr(device.fields['backup_device_port'])}."
            fix = "Write a port from 1 to 65535, as a string, that is not the other die's device_port."
            yield device.finding(severity, "backup_device_port", "bad-backup", message, fix)


RULES = (_ignored_pod_data, _backups)
RULES_WITH_PODS = (_pod_ids, _membership, _order, _sdids)
