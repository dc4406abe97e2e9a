"""Holds a table against the facts of the servers that it names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.errors import NOT_SET
from ...module_utils.facts import Device, Facts
from ...module_utils.lists import format_ids
from ..cluster import UNFIT_HEALTH, parse_address
from ..findings import Finding, join_names, minority, short_repr
from .context import Context
from .values import BAD_VALUE, Node, ServerList

# A server's own object, with its devices.
Listed = tuple[Node, list[Node]]


def check_hardware(servers: list[Listed], context: Context, table: ServerList | None = None) -> Iterator[Finding]:
    """A server without facts is passed over, unless some facts fit no server: then an address is likely wrong."""
    names = _match(servers, context)
    spare = sorted(set(context.facts) - set(names))
    found = [(node, devices, name) for (node, devices), name in zip(servers, names) if name is not None]
    for (node, _devices), name in zip(servers, names):
        if name is None and spare:
            fix = f"Check its addresses. These facts fit no server of the table: {join_names(spare)}."
            yield node.warning("server_id", "no-facts", "None of the given facts is this server's.", fix)
    in_pods = table is not None and table.reads_pods(context.generation)
    for node, devices, name in found:
        findings = _server(node, devices, context.facts[name], in_pods)
        yield from (replace(finding, host=name) for finding in findings)
    for (node, _devices, name), (*_usual, usual) in minority(found, lambda entry: context.facts[entry[2]].generation):
        message = f"The server is {context.facts[name].generation}, and {usual} is {context.facts[usual].generation}."
        yield replace(node.error("", "mixed-generations", message, "Keep to one generation."), host=name)
    if table is not None and in_pods:
        yield from _pods(table, [(node, name) for node, _devices, name in found], context)


def _match(servers: list[Listed], context: Context) -> list[str | None]:
    """By name or host address; failing that, by an NPU's address."""
    by_host: dict[object, str] = {}
    by_npu: dict[object, str] = {}
    for name, facts in context.facts.items():
        by_host.update(
            {key: name for key in (parse_address(facts.container_ip), parse_address(facts.host_ip), name) if key}
        )
        by_npu.update({parse_address(device.ip): name for device in facts.devices if parse_address(device.ip)})
    names = []
    for node, devices in servers:
        keys = [node.host, *(parse_address(node.text(key)) for key in ("server_id", "host_ip", "container_ip"))]
        matches = [by_host.get(key) for key in keys] + [by_npu.get(parse_address(d.text("device_ip"))) for d in devices]
        names.append(next(filter(None, matches), None))
    return names


def _server(node: Node, devices: list[Node], facts: Facts, in_pods: bool) -> Iterator[Finding]:
    for key in ("server_id", "host_ip"):
        stated = parse_address(node.text(key))
        if stated and facts.host_ip and not stated.is_loopback and stated != parse_address(facts.host_ip):
            message = f"{key} is {stated}, but the server's address is {facts.host_ip}."
            yield node.warning(key, "host-address-differs", message, "Correct it, unless the server has both.")
    unread = facts.why_unreadable()
    if unread:
        yield node.warning("", "not-compared", f"The NPUs could not be read: {unread.reason}.", unread.fix)
        return
    real = {device.physical_id: device for device in facts.devices if device.physical_id is not None}
    for device in devices:
        if device.device in real:
            yield from _npu(device, real[device.device], facts, in_pods)
        elif device.device is not None:
            fix = f"Use one that it has: {format_ids(real) or 'none'}."
            yield device.error("device_id", "no-such-npu", f"The server has no NPU {device.device}.", fix)


def _npu(node: Node, real: Device, facts: Facts, in_pods: bool) -> Iterator[Finding]:
    if (real.health or "").lower() in UNFIT_HEALTH:
        message = f"NPU {node.device} is in {real.health} health."
        yield node.error("", "npu-health", message, "Repair it, or leave it out.")
    stated = [parse_address(text) for text in (node.text("device_ip") or "").split(",") if parse_address(text)]
    if stated and parse_address(real.ip) not in stated and parse_address(real.vnic_ip) not in stated:
        yield from _other_address(node, real, facts, str(stated[0]))
    sdid = node.number("super_device_id")
    if in_pods and None not in (sdid, real.super_device_id) and sdid != real.super_device_id:
        message = f"The table gives NPU {node.device} the SDID {sdid}, but the driver reports {real.super_device_id}."
        yield node.error("super_device_id", "sdid-differs", message, "Write the driver's.", BAD_VALUE)


def _other_address(node: Node, real: Device, facts: Facts, stated: str) -> Iterator[Finding]:
    why = facts.why("ip", real.physical_id)
    # The vNIC addresses of an A3 are in 192.0.0.0/8.
    maybe_vnic = facts.generation == "a3" and stated.startswith("192.") and real.vnic_ip is None
    if (real.ip is None and (why is None or why.cause != NOT_SET)) or (maybe_vnic and "vnic" not in facts.subsets):
        message = f"The facts do not say whether NPU {node.device} has the address {stated}."
        fix = why.fix if why and why.fix else "Gather the subsets network and vnic."
        yield node.warning("device_ip", "not-compared", message, fix)
    else:
        message = f"The table gives NPU {node.device} the address {stated}, but it has {real.ip or 'none'}."
        yield node.error("device_ip", "address-differs", message, "Correct the table or the NPU.", BAD_VALUE)


def _pods(table: ServerList, found: list[tuple[Node, str]], context: Context) -> Iterator[Finding]:
    """A table may split a physical pod, but not join two."""
    members: dict[str, list[tuple[Node, str]]] = {}
    for node, name in found:
        facts, pod = context.facts[name], table.pod_of.get(node.host or "")
        why = facts.why("super_device_id")
        if facts.super_pod_id is None and why and why.cause == NOT_SET:
            message = "The table puts the server in a super pod, but it is in none, so HCCL ignores the pod list."
            yield replace(node.warning("", "pod-differs", message, "Use version 1.0."), host=name)
        if pod:
            members.setdefault(pod.path, []).append((node, name))
    for pod_members in members.values():
        for (node, name), (_node, usual) in minority(pod_members, lambda entry: context.facts[entry[1]].super_pod_id):
            message = (
                f"The table puts the server in one pod with {short_repr(usual)}, but they are in super pods "
                f"{context.facts[name].super_pod_id} and {context.facts[usual].super_pod_id}."
            )
            yield replace(node.error("", "pod-differs", message, "Give each super pod its own entry."), host=name)
