"""The content of report.json."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.facts import FORMAT, as_plain
from ..findings import ERROR, Finding, counted, errors
from ..plan.plans import Plan
from ..plan.server import Server
from .ping_plan import Ping

_SERVER_FACTS = ("generation", "host_ip", "super_pod_id", "driver_version", "firmware_version", "cann_version")
_DEVICE_FACTS = ("physical_id", "name", "health", "ip", "numa_node")
_PORT_VALUES = ("link", "speed", "mtu", "tls", "switch_port")


def describe_servers(servers: Mapping[str, Server], plan: Plan) -> list[dict[str, Any]]:
    uses: dict[tuple[str, int | None], dict[str, Any]] = {}
    for draft in (job.draft for job in plan.jobs if job.draft):
        shares = {place.seat.name: place.shares for place in draft.places}
        for rank, (host, npu) in enumerate((seat.name, npu) for seat in draft.seats for npu in seat.devices):
            share = shares.get(host, {}).get(npu)
            uses[host, npu] = {
                "job": draft.job.name,
                "rank": rank if draft.table else None,
                "cpus": share.cpus if share else None,
            }
    return [_server(server, uses) for server in servers.values() if server.in_run]


def _server(server: Server, uses: Mapping[tuple[str, int | None], dict[str, Any]]) -> dict[str, Any]:
    facts = server.facts
    live: dict[int | None, Mapping[str, str]] = {npu: port.live for npu, port in server.ports.items()}
    devices = [
        {
            **{key: getattr(device, key) for key in _DEVICE_FACTS},
            **{key: live.get(device.physical_id, {}).get(key) for key in _PORT_VALUES},
            **uses.get((server.name, device.physical_id), dict.fromkeys(("job", "rank", "cpus"))),
        }
        for device in (facts.devices if facts else ())
    ]
    return {
        "name": server.name,
        "answered": facts is not None,
        **{key: getattr(facts, key, None) for key in _SERVER_FACTS},
        "numa_nodes": as_plain(facts.numa_nodes or ()) if facts else [],
        "devices": devices,
    }


def make_report(
    findings: list[Finding], waived_rules: Collection[str], servers: list[dict[str, Any]], pings: list[Ping]
) -> dict[str, Any]:
    kept = sorted((one for one in findings if one.rule not in waived_rules), key=lambda one: one.severity != ERROR)
    return {
        "format": FORMAT,
        "ok": not errors(kept),
        "findings": [finding.as_dict() for finding in kept],
        "waived": [finding.as_dict() for finding in findings if finding.rule in waived_rules],
        "servers": servers,
        "pings": list(map(vars, pings)),
    }


def headline(report: Mapping[str, Any]) -> str:
    faults = sum(finding["severity"] == ERROR for finding in report["findings"])
    found = f"{counted(faults, 'error')} and {counted(len(report['findings']) - faults, 'warning')}"
    npus = sum(len(server["devices"]) for server in report["servers"])
    waived = f", {len(report['waived'])} waived" if report["waived"] else ""
    checked = (
        f"{counted(len(report['servers']), 'server')}, {counted(npus, 'NPU')}, {counted(len(report['pings']), 'ping')}"
    )
    return f"{found}{waived} ({checked})"
