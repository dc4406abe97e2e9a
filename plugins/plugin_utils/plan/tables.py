"""Plans one job's rank table from its servers' facts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..findings import Finding, errors
from ..garbage import uncollected
from ..jobs.job import Job
from ..rank_table.context import Context
from ..rank_table.text import Document
from ..rank_table.validate import validate
from . import peers
from .addresses import choose_addresses
from .layout import check_backups, in_rank_order, lay_out
from .pods import arrange_pods
from .seats import Seat, take_seat
from .server import Server


@dataclass(frozen=True)
class PlannedTable:
    """`table` is None if a finding is an error. Otherwise `seats` are in rank order."""

    table: dict[str, Any] | None
    seats: list[Seat]
    findings: list[Finding]


@uncollected()
def plan_table(job: Job, servers: Mapping[str, Server]) -> PlannedTable:
    taken = [take_seat(member, servers[member.host]) for member in job.members]
    seats = [seat for seat, _findings in taken if seat]
    findings = [finding for _seat, found in taken for finding in found]
    findings += [finding for rule in (*peers.RULES, check_backups) for finding in rule(job, seats)]
    pods, pod_findings = arrange_pods(job, seats)
    address_fact, address_findings = choose_addresses(job, seats, pods)
    findings += pod_findings + address_findings
    if errors(findings):
        return PlannedTable(None, seats, findings)
    table = lay_out(job, seats, pods, address_fact)
    # MindIE takes no table for one server, so there its rules do not apply.
    framework = None if job.framework == "mindie" and len(seats) == 1 else job.framework
    names = {seat.host_ip: seat.name for seat in seats}
    verdict = validate(Document(table, "", ()), Context(seats[0].generation, framework))
    findings += [replace(finding, host=names.get(finding.host), path=None) for finding in verdict.findings]
    return PlannedTable(None if errors(findings) else table, in_rank_order(seats, pods), findings)
