"""Servers in maintenance. They are listed in the report, and no finding about them counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..cluster import Server
from ..findings import Finding, error
from ..plan.plan import Plan
from ..rules import rule


def without_maintenance(findings: Iterable[Finding], servers: Mapping[str, Server]) -> Iterator[Finding]:
    """Not even a warning is left, since that fails a check under ascend_fail_on: warning."""
    in_repair = {name for name, server in servers.items() if server.in_maintenance}
    for finding in findings:
        # An error that they only cause is a fault of the server that has it.
        about = finding.named_hosts or finding.caused_by
        if in_repair.isdisjoint(about):
            yield finding
        elif finding.job and rule(finding.rule).is_about_inventory:
            yield replace(finding, host=None)
        elif not in_repair.issuperset(about):
            hosts = [host for host in finding.hosts or () if host not in in_repair]
            yield replace(finding, hosts=hosts or None)


def nothing_checked(servers: Mapping[str, Server]) -> Finding:
    """The finding of a run that has no NPU to check."""
    in_run = [server for server in servers.values() if server.in_run]
    if in_run and all(server.in_maintenance for server in in_run):
        message = "Every server of this run is in maintenance, so nothing was checked."
        return error("not-checked", message, "To check a repaired server, add: -e ascend_maintenance=false")
    message = "No server of this run has an NPU, so nothing was checked."
    return error("not-checked", message, "Check the inventory, --limit and the driver.")


def describe_maintenance(servers: Mapping[str, Server], plan: Plan) -> dict[str, dict[str, Any]]:
    """The report's `maintenance`. `answered` is None outside --limit, and `jobs` are those that hold the server."""
    described: dict[str, dict[str, Any]] = {}
    for name, server in servers.items():
        if server.in_maintenance:
            described[name] = {"answered": server.facts is not None if server.in_run else None, "jobs": []}
    for job in plan.declared:
        for host in job.hosts:
            if host in described:
                described[host]["jobs"].append(job.name)
    return described
