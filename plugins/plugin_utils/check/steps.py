"""A check from discovery to its report, in two steps. Between them the servers ping, and read their jobs' versions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from ..cluster import Server
from ..findings import MOST_IN_REPORT, Finding, cap_repeats
from ..plan.plan import Plan
from ..plan.planned_results import planned_results
from ..plan.results import JobResult, readiness
from .checker import check_servers
from .comparison import Scope, compare
from .history import Previous
from .job_probes import Probe, plan_probes
from .maintenance import describe_maintenance
from .operator_rules import ChecksumOf
from .pings import Ping, check_pings
from .report import make_report
from .report_servers import describe_servers
from .version_rules import (
    Software,
    check_firmware,
    has_firmware_verdict,
    judge_versions,
    server_software,
    weigh_server_cann,
)
from .waivers import apply_waivers


@dataclass(frozen=True)
class BegunCheck:
    """What the first step has found. `servers`, `maintenance` and `job_states` are as in report.json."""

    findings: list[Finding]
    servers: list[dict[str, Any]]
    maintenance: dict[str, dict[str, Any]]
    software: list[Software]
    results: list[JobResult]
    refused_jobs: list[str]
    scope: Scope
    previous: Previous | None
    job_states: Sequence[Mapping[str, Any]] = ()


def begin_check(
    servers: Mapping[str, Server], plan: Plan, scope: Scope, previous: Previous | None, checksum_of: ChecksumOf
) -> tuple[BegunCheck, list[Ping], dict[str, list[Probe]]]:
    """Also gives the pings to send, and each server's probes."""
    last_report = previous.as_report() if previous else None
    checked = check_servers(servers, plan, scope.idle, scope.pings, checksum_of, last_report)
    maintenance = describe_maintenance(servers, plan)
    described = describe_servers(servers, plan, last_report)
    for entry in described:
        entry["maintenance"] = entry["name"] in maintenance
    probes = plan_probes(plan, servers, scope.job_versions)
    software, about_pins = server_software(servers, plan, (probe.unread for probe in chain(*probes.values())))
    unjudged = {entry["name"] for entry in described if not has_firmware_verdict(entry)}
    software = [replace(one, firmware_is_judged=one.host not in unjudged) for one in software]
    findings = [*checked.findings, *about_pins, *check_firmware(one for one in described if not one["maintenance"])]
    results = planned_results(plan, servers)
    begun = BegunCheck(findings, described, maintenance, software, results, checked.refused_jobs, scope, previous)
    return begun, checked.pings, probes


def end_check(
    begun: BegunCheck,
    pings: list[Ping],
    of_jobs: Sequence[Software],
    waived_rules: Collection[str],
    more: Iterable[Finding],
) -> tuple[dict[str, Any], list[Finding]]:
    """The content of report.json, and the findings that count. No waiver applies to `more`."""
    about_versions, versions = judge_versions([*begun.software, *of_jobs])
    on_servers = weigh_server_cann([*begun.findings, *about_versions], begun.software)
    found = cap_repeats(chain(on_servers, check_pings(pings)), MOST_IN_REPORT)
    findings, waived = apply_waivers(found, waived_rules, begun.refused_jobs)
    findings = [*more, *findings]
    report = make_report(findings, waived, begun.servers, pings)
    report.update(
        jobs=readiness(begun.results, findings),
        job_states=list(begun.job_states),
        maintenance=begun.maintenance,
        versions=versions,
        scope=begun.scope.as_dict(),
    )
    report.update(compare(begun.previous, report, findings, begun.scope))
    return report, findings
