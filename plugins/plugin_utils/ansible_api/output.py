"""How a run ends: files on the controller, a summary, and each server's result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible.utils.display import Display

from ...module_utils.host import Host
from ...module_utils.managed_file import Delivery, DesiredFile
from ..findings import ERROR, WARNING, Finding, errors, join_names, plural
from ..plan.results import FAILING_SEVERITIES, Failure, JobResult, assign_failures, host_results
from .action import Arguments, Result
from .compat import PRINT_RESULT, failed_hosts
from .play import Play
from .store import Key, Store

OUTPUT_ARGUMENT: Arguments = {"output_dir": {"type": "path"}}
FAIL_ON_ARGUMENT: Arguments = {"fail_on": {"type": "str", "choices": list(FAILING_SEVERITIES), "default": "error"}}


@dataclass(frozen=True)
class HostResult:
    """`fact` becomes ansible_facts.ascend_result. `failure`, if any, is the result of the task that fails."""

    fact: dict[str, Any]
    failure: Result | None


FAIL_ON = Key[str]("fail_on")
HOST_RESULT = Key[HostResult]("result")


def output_directory(given: str | None) -> str:
    """An empty ascend_output_dir means the default, and not the working directory itself."""
    return os.path.abspath(given or "ascend-out")


def write_here(
    desired: Iterable[Mapping[str, Any]], contents: Mapping[str, str], check_mode: bool, diff_mode: bool
) -> list[dict[str, Any]]:
    """Writes files on the controller, as the module _write_files does on a server."""
    delivery = Delivery(Host(), contents, os.geteuid, check_mode, diff_mode)
    return [delivery.deliver(DesiredFile(**file)) for file in desired]


def summary_result(summary: list[str], findings: Sequence[Finding], most: int | None = None) -> Result:
    """A result that Ansible prints, an item on each line. At most `most` errors and `most` warnings are shown."""
    warnings = [finding for finding in findings if finding.severity == WARNING]
    for finding in warnings[:most]:
        Display().warning(str(finding))
    result: Result = {"summary": summary, **PRINT_RESULT}
    if errors(findings):
        result["errors"] = [str(finding) for finding in errors(findings)[:most]]
    return result


def finish_run(
    play: Play, store: Store, jobs: Sequence[JobResult], findings: Sequence[Finding], most: int | None = None
) -> list[Finding]:
    """Stores each host's result for the action _result. Returns the findings that no failing host will print.

    The task that calls this runs once, so it must not fail: that would fail every host, in the first one's name.
    """
    severities = FAILING_SEVERITIES[store.get(FAIL_ON)]
    failing = [finding for finding in findings if finding.severity in severities]
    failures = assign_failures(failing, jobs, play.hosts_in_role(), failed_hosts()) if failing else {}
    printable = {id(finding) for finding in failing[:most]}
    for host, fact in host_results(jobs, findings, play.active_hosts).items():
        failure = _failed_result(failures[host], printable) if host in failures else None
        store.put(HOST_RESULT, HostResult(fact, failure), host)
    assigned: set[int] = set()
    for one in failures.values():
        assigned.update(map(id, one.findings))
    return [finding for finding in findings if id(finding) not in assigned]


def _failed_result(failure: Failure, printable: set[int]) -> Result:
    if failure.printed_by:
        return {"failed": True, "msg": f"The errors shown for {failure.printed_by} apply to this server too."}
    counts = []
    for severity in (ERROR, WARNING):
        count = sum(finding.severity == severity for finding in failure.findings)
        if count:
            counts.append(plural(count, severity))
    message = " and ".join(counts)
    jobs = join_names(dict.fromkeys(finding.job for finding in failure.findings if finding.job))
    if jobs:
        message += f" (jobs: {jobs})"
    lines = [str(finding) for finding in failure.findings if id(finding) in printable]
    where = "'errors'" if len(lines) == len(failure.findings) else "'errors', and the report for the rest"
    return {"failed": True, "msg": f"{message}; see {where}.", "errors": lines}
