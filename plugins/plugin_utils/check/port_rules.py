"""What can be wrong with NPUs' ports, each alone and beside its peers."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator

from ..findings import ERROR, WARNING, Finding, minority
from .fabrics import Fabric, Npu

# A port whose cable is direct or copper, or whose switch has LLDP off, may have nothing to say to these.
_OPTIONAL = ("optics", "switch_port", "net_health")


def _finding(npu: Npu, severity: str, rule: str, message: str, fix: str) -> Finding:
    return Finding(severity, rule, message, fix, host=npu.job_server.name, device=npu.id)


def _ask(npu: Npu, option: str) -> str:
    return f"hccn_tool -i {npu.id} {option} -g"


def _links(fabric: Fabric) -> Iterator[Finding]:
    severity = ERROR if len(fabric.job_servers) > 1 else WARNING
    for npu in fabric.roce_npus:
        if npu.live("optics") == "not present" and npu.live("link") != "UP":
            yield _finding(
                npu, severity, "optics-absent", f"NPU {npu.id} has no optical module.", "Seat or replace it."
            )
        if npu.live("link") == "DOWN":
            port = f"the switch port {npu.live('switch_port')}" if npu.live("switch_port") else "the switch port"
            fix = f"Check the cable and {port}; see: {_ask(npu, '-optical')}"
            yield _finding(npu, severity, "link-down", f"The link of NPU {npu.id} is down.", fix)
        # Without a netdetect address the NPU probes nothing, and its net health means nothing.
        elif npu.live("netdetect") and npu.live("net_health") not in (None, "Success"):
            message = f"The net health of NPU {npu.id} is {npu.live('net_health')}."
            fix = f"Check that its netdetect address, {npu.live('netdetect')}, answers."
            yield _finding(npu, severity, "net-health", message, fix)


def _unread(fabric: Fabric) -> Iterator[Finding]:
    for npu in fabric.roce_npus:
        reasons = {name: why for name, why in npu.port.unread.items() if name not in (*_OPTIONAL, "netdetect", "tls")}
        if reasons:
            message = f"The {', '.join(reasons)} of NPU {npu.id} cannot be read: {next(iter(reasons.values()))}."
            yield _finding(npu, WARNING, "port-unreadable", message, "Run that command on the server.")


def _unlike_peers(fabric: Fabric) -> Iterator[Finding]:
    up = [npu for npu in fabric.roce_npus if npu.live("link") == "UP"]
    for npu, usual in minority(up, lambda npu: npu.live("speed")):
        message = f"The speed of NPU {npu.id} is {npu.live('speed')} Mb/s, and most have {usual.live('speed')}."
        yield _finding(npu, WARNING, "speed-differs", message, "Check its cable, optics and switch port.")
    for npu, usual in minority(fabric.roce_npus, lambda npu: npu.live("mtu")):
        message = f"The MTU of NPU {npu.id} is {npu.live('mtu')}, and most have {usual.live('mtu')}."
        yield _finding(npu, ERROR, "mtu-differs", message, "Set mtu in ascend_network.")
    for npu, usual in minority(up, lambda npu: bool(npu.live("switch_port"))):
        if usual.live("switch_port"):
            message = f"NPU {npu.id} sees no switch port over LLDP, as most do."
            yield _finding(npu, WARNING, "no-switch-port", message, f"Check its cabling; see: {_ask(npu, '-lldp')}")


def _tls(fabric: Fabric) -> Iterator[Finding]:
    """Unknown is its own state: it agrees with unknown, and with nothing else."""
    npus = fabric.npus if len(fabric.job_servers) > 1 else []
    for npu, usual in minority(npus, lambda npu: npu.live("tls")):
        message = f"The TLS switch of NPU {npu.id} is {npu.live('tls')}, and most have {usual.live('tls')}."
        yield _finding(npu, ERROR, "tls-differs", message, "They cannot connect. Set tls in ascend_network.")
    some_known = any(npu.live("tls") for npu in npus)
    for npu in npus:
        failure = npu.port.unread.get("tls")
        if failure or (some_known and not npu.live("tls")):
            message = f"The TLS switch of NPU {npu.id} is unknown: {failure or 'asking would write to hccn.conf'}."
            fix = f"Run: {_ask(npu, '-tls')}" if failure else "Set ascend_ask_tls: true."
            yield _finding(npu, WARNING, "tls-unknown", message, fix)


def _saved_addresses(fabric: Fabric) -> Iterator[Finding]:
    for npu in fabric.npus:
        name = npu.setting("address")
        live, saved = npu.port.live.get(name), npu.port.saved.get(name)
        if live != saved and name not in npu.port.unread:
            message = f"NPU {npu.id} has the address {live or 'none'}, but /etc/hccn.conf holds {saved or 'none'}."
            fix = "Set ascend_network, or set the right address again with hccn_tool, which also saves it."
            yield _finding(npu, ERROR if saved else WARNING, "hccn-conf-differs", message, fix)


def _subnets(fabric: Fabric) -> Iterator[Finding]:
    rails: dict[int, list[Npu]] = {}
    for npu in fabric.roce_npus if len(fabric.job_servers) > 1 else ():
        rails.setdefault(fabric.rail(npu), []).append(npu)
    for npus in rails.values():
        for npu, usual in minority(npus, _subnet):
            if not (npu.live("gateway") and usual.live("gateway")):
                message = (
                    f"NPU {npu.id} is in {_subnet(npu)} and most are in {_subnet(usual)}, with no gateway between."
                )
                yield _finding(npu, ERROR, "subnet-differs", message, "Correct its address or mask, or set gateways.")


def _subnet(npu: Npu) -> str | None:
    address = npu.live("address")
    return str(ipaddress.ip_interface(address).network) if address else None


RULES = (_links, _unread, _unlike_peers, _tls, _saved_addresses, _subnets)
