"""Turns a run's findings into failed tasks, so that Ansible's recap and exit status point at the servers at fault."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..findings import ERROR, WARNING, Finding, count_findings, join_names, plural
from ..plan.results import FAILING_SEVERITIES, Failure, assign_failures
from ..reports.summary import Result
from .action import TaskResult
from .compat import PRINT_RESULT

_MOST_SHOWN = 30
# The other playbooks write no report, so they print every error.
_WITH_REPORT = ("check", "accept")


def failures_by_host(
    result: Result, role: str, hosts: Sequence[str], failed_before: Collection[str]
) -> tuple[dict[str, TaskResult], list[Finding]]:
    """The failed result of each of `hosts` that fails, and the findings that none of them prints."""
    if result.refusal:
        return {}, list(result.findings)
    failing = [finding for finding in result.findings if finding.severity in FAILING_SEVERITIES[result.fail_on]]
    failures = assign_failures(failing, result.jobs, hosts, failed_before)
    errors_first = sorted(failing, key=lambda finding: finding.severity != ERROR)
    printable = set(map(id, errors_first[: _MOST_SHOWN if role in _WITH_REPORT else None]))
    assigned = {id(finding) for failure in failures.values() for finding in failure.findings}
    unassigned = [finding for finding in result.findings if id(finding) not in assigned]
    return {host: _failed_result(failure, printable) for host, failure in failures.items()}, unassigned


def _failed_result(failure: Failure, printable: set[int]) -> TaskResult:
    if failure.printed_by:
        return {"failed": True, "msg": f"The errors shown for {failure.printed_by} apply to this server too."}
    counts = []
    for severity in (ERROR, WARNING):
        count = count_findings(finding for finding in failure.findings if finding.severity == severity)
        if count:
            counts.append(plural(count, severity))
    message = " and ".join(counts)
    jobs = join_names(dict.fromkeys(finding.job for finding in failure.findings if finding.job))
    if jobs:
        message += f" (jobs: {jobs})"
    lines = [str(finding) for finding in failure.findings if id(finding) in printable]
    where = "'errors'" if len(lines) == len(failure.findings) else "'errors', and the report for the rest"
    return {"failed": True, "msg": f"{message}; see {where}.", "errors": "\n".join(lines).splitlines(), **PRINT_RESULT}
