"""HCCL's rules for the host and NPU addresses of a table."""

from __future__ import annotations

from collections.abc import Iterator

from ..cluster import parse_address
from ..findings import Finding, minority, repeats, short_repr
from .context import Context
from .values import BAD_VALUE, Node, Server, ServerList


def _host_addresses(table: ServerList, context: Context) -> Iterator[Finding]:
    nodes = [server.node for server in table.servers]
    for node in nodes:
        if node.text("host_ip") is not None and parse_address(node.text("host_ip")) is None:
            message = f"host_ip is {short_repr(node.text('host_ip'))}, not an IP address."
            yield node.error("host_ip", "bad-address", message, "Write the server's address.", BAD_VALUE)
        for key in ("server_id", "host_ip", "container_ip"):
            ip = parse_address(node.text(key))
            if ip and (ip.is_loopback or ip.is_unspecified):
                message = f"{key} is {ip}, which no other server can reach."
                yield node.warning(key, "loopback-address", message, "Write the server's real address.")
    for node, first in repeats(nodes, lambda node: parse_address(node.text("host_ip"))):
        message = f"host_ip is the same as at {first.path}."
        yield node.warning("host_ip", "duplicate-host-address", message, "Write each server's own address.")
    for node, usual in minority(nodes, lambda node: _family(node.text("host_ip"))):
        message = f"host_ip is not in the same IP family as at {usual.path}."
        yield node.error("host_ip", "mixed-ip-families", message, "Use one family for all hosts.", BAD_VALUE)


def check_device_addresses(devices: list[Node], several_servers: bool) -> Iterator[Finding]:
    """The addresses that are given. A device_ip may be a comma list."""
    given = [(device, (device.text("device_ip") or "").split(",")) for device in devices if device.text("device_ip")]
    entries = [(device, text, parse_address(text)) for device, texts in given for text in texts]
    for device, text, ip in entries:
        if ip is None or ip.is_unspecified:
            yield device.error(
                "device_ip", "bad-address", f"{short_repr(text)} is not an NPU address.", _read(device), BAD_VALUE
            )
        elif ip.is_loopback and several_servers:
            yield device.warning("device_ip", "loopback-address", f"device_ip is {ip}.", _read(device))
    for (device, text, _ip), (first, first_text, _first_ip) in repeats(entries, lambda entry: entry[2]):
        # HCCL compares the text, so it misses one IPv6 address spelled two ways.
        code = BAD_VALUE if text == first_text else None
        message = f"The address {short_repr(text)} is also at {first.path}."
        yield device.error("device_ip", "duplicate-address", message, _read(device), code)
    for (device, texts), (usual, others) in minority(given, lambda pair: len(pair[1])):
        message = f"device_ip lists {len(texts)} addresses, and {usual.path} lists {len(others)}."
        yield device.error("device_ip", "address-count", message, "Give every NPU the same number.")
    if several_servers:
        for (device, text, _ip), (usual, *_rest) in minority(entries, lambda entry: entry[2] and entry[2].version):
            message = f"{short_repr(text)} is not in the same IP family as the address at {usual.path}."
            yield device.error("device_ip", "mixed-ip-families", message, "Use one family for all NPUs.", "EI0001")


def _device_addresses(table: ServerList, context: Context) -> Iterator[Finding]:
    return check_device_addresses(table.devices, len(table.servers) > 1)


def _missing_addresses(table: ServerList, context: Context) -> Iterator[Finding]:
    for server in table.servers:
        for device in server.devices:
            if device.fields.get("device_ip", "") == "":
                yield from _missing_address(table, context, server, device)


def _missing_address(table: ServerList, context: Context, server: Server, device: Node) -> Iterator[Finding]:
    absent = "device_ip" not in device.fields
    pods = len(table.pods) if table.reads_pods(context.generation) else 0
    generation = context.generation or ("a3" if pods else None)
    host_nic = absent and "host_ip" in server.node.fields and generation != "a2"
    if len(table.servers) == 1:
        if absent and context.intra_roce and generation in ("a2", None):
            message = "device_ip is missing, and HCCL_INTRA_ROCE_ENABLE=1 needs it."
            yield device.error("device_ip", "missing-address", message, _read(device), BAD_VALUE)
    elif host_nic and pods < 2:
        message = "device_ip is missing beside a host_ip, so HCCL silently uses the host's NIC."
        yield device.warning("device_ip", "host-nic", message, _read(device))
    elif pods != 1:
        # Where the parser lets this through, HCCL's guide still forbids it.
        parser_refuses = generation == "a2" or (absent and generation != "a3")
        message = f"device_ip is {'missing' if absent else 'empty'}, and these servers need it to reach each other."
        yield device.error(
            "device_ip", "missing-address", message, _read(device), BAD_VALUE if parser_refuses else None
        )


def _family(text: str | None) -> int | None:
    ip = parse_address(text)
    return ip.version if ip else None


def _read(device: Node) -> str:
    return f"Write the address that this prints: hccn_tool -i {'N' if device.device is None else device.device} -ip -g"


RULES = (_host_addresses, _device_addresses, _missing_addresses)
