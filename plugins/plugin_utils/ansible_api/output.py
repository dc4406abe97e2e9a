"""How a run ends: files on the controller, a summary, and each server's result."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ansible.utils.display import Display

from ...module_utils.errors import AscendError
from ...module_utils.host import Host
from ...module_utils.managed_file import Delivery, DesiredFile
from ...module_utils.packing import checksum, pack
from ..check.history import HISTORY_NAME, archive_report
from ..cluster import Server
from ..findings import ERROR, WARNING, Finding, count_findings, error, errors, join_names, plural, short_repr
from ..plan.results import FAILING_SEVERITIES, Failure, JobResult, assign_failures, host_results, readiness
from .action import Action, Arguments, Result
from .cached_digests import Digests, as_fact
from .compat import PRINT_RESULT, failed_hosts
from .play import Play
from .store import Key, Store
from .summary import Outcome, is_after_failed_start, playbook_of

_DEFAULT_DIRECTORY = "ascend-out"
NOT_WRITTEN = "no file is written on the controller, since its working directory cannot be written"
OUTPUT_ARGUMENT: Arguments = {"output_dir": {"type": "path"}}
FAIL_ON_ARGUMENT: Arguments = {"fail_on": {"type": "str", "choices": list(FAILING_SEVERITIES), "default": "error"}}


@dataclass(frozen=True)
class _Run:
    """`hosts` are those that run the role, and so can fail in it. `digests` are as discovered, by server."""

    fail_on: str
    hosts: list[str]
    digests: dict[str, Digests]


@dataclass(frozen=True)
class HostResult:
    """`facts` hold ascend_result. `failure`, if any, is the result of the task that fails.

    Only the last host has a `summary`, so that it ends the output however many servers there are.
    """

    facts: dict[str, Any]
    failure: Result | None
    summary: list[str] | None = None


_RUN = Key[_Run]("run")
HOST_RESULT = Key[HostResult]("result")


def output_directory(given: str | None) -> str:
    """An empty ascend_output_dir means the default, and not the working directory itself."""
    return os.path.abspath(given or _DEFAULT_DIRECTORY)


def skips_output(given: str | None) -> bool:
    """Whether the default directory cannot be written, which is a warning. One that the user chose must work."""
    if given and given != _DEFAULT_DIRECTORY:
        return False
    directory = output_directory(given)
    try:
        # Not os.access: it tells root that /proc can be written, and sees no full disk.
        with tempfile.TemporaryFile(dir=directory if os.path.lexists(directory) else ".", buffering=0) as probe:
            probe.write(b"\n")
    except OSError as failure:
        stale = " What it holds is from an earlier run." if os.path.isdir(directory) else ""
        Display().warning(
            f"{directory} cannot be written: {failure.strerror}. The run goes on, and keeps no file on the "
            f"controller.{stale} To keep them, set ascend_output_dir to a directory that can be written."
        )
        return True
    return False


def write_here(
    desired: Iterable[Mapping[str, Any]], contents: Mapping[str, str], check_mode: bool, diff_mode: bool
) -> list[dict[str, Any]]:
    """Writes files on the controller, as the module _write_files does on a server."""
    delivery = Delivery(Host(), contents, os.geteuid, check_mode, diff_mode)
    return [delivery.deliver(DesiredFile(**file)) for file in desired]


def write_outputs(directory: str, files: Mapping[str, bytes | None], check_mode: bool) -> list[Finding]:
    """Writes reports on the controller, for everyone to read. None removes a file. Returns the failures."""
    failures = []
    for name, content in files.items():
        desired, contents = {"path": f"{directory}/{name}"}, {}
        if content is not None:
            desired.update(checksum=checksum(content), mode="0644")
            contents[desired["checksum"]] = pack(content)
        (outcome,) = write_here([desired], contents, check_mode, diff_mode=False)
        if "error" in outcome:
            failures.append(error("write-failed", outcome["error"], ""))
    return failures


def keep_last_report(directory: str, check_mode: bool) -> None:
    """Moves the report of `check` into its history. No run depends on that, so a failure is only a warning."""
    if check_mode:
        return
    try:
        archive_report(directory)
    except OSError as failure:
        Display().warning(f"The last report cannot be kept in {directory}/{HISTORY_NAME}: {failure.strerror}.")


def withdraw_report(directory: str, check_mode: bool) -> None:
    """Takes away the result of the last check, so that a run that fails early does not seem to have passed."""
    # Imported late: bringup needs none of the rules that these load.
    from ..check.monitoring import JUNIT_NAME, METRICS_NAME, unfinished_junit, unfinished_metrics
    from ..check.report import JSON_NAME, PAGE_NAME

    keep_last_report(directory, check_mode)
    # A missing file would only silence monitoring, so these two say that there is no result.
    files = {JSON_NAME: None, PAGE_NAME: None, METRICS_NAME: unfinished_metrics(), JUNIT_NAME: unfinished_junit()}
    # What fails here fails in the last task too, which reports it.
    write_outputs(directory, files, check_mode)
    if any(os.path.isfile(f"{directory}/{name}") for name in (JSON_NAME, PAGE_NAME)):
        cause = "Check mode does not replace it" if check_mode else "It cannot be removed"
        Display().warning(f"The report of an earlier run is still in {directory}. {cause}.")


def summary_result(summary: list[str], findings: Sequence[Finding], most: int | None = None) -> Result:
    """A result that Ansible prints, an item on each line. At most `most` errors and `most` warnings are shown."""
    warnings = [finding for finding in findings if finding.severity == WARNING]
    for finding in warnings[:most]:
        Display().warning(str(finding))
    result: Result = {"summary": summary, **PRINT_RESULT}
    if errors(findings):
        result["errors"] = [str(finding) for finding in errors(findings)[:most]]
    return result


def last_result(
    action: Action,
    task_vars: Mapping[str, Any],
    lines: list[str],
    findings: Sequence[Finding] = (),
    failure: str = "",
    published: Mapping[str, Mapping[str, Any]] | None = None,
) -> Result:
    """Ends a playbook whose last task this is: prints the summary, and publishes the result.

    A `failure` fails the task with that message. `published` is what the result says of each job.
    """
    result = summary_result(lines, findings)
    if failure:
        result.update(failed=True, msg=failure)
    if is_after_failed_start(task_vars):
        return result
    outcome = Outcome(playbook_of(task_vars), action.check_mode, findings, published or {}, finished=not failure)
    result["summary"] = [*lines, *outcome.closing_lines(task_vars)]
    return result if failure else {**result, **outcome.as_stats()}


def end_run(
    action: Action,
    task_vars: Mapping[str, Any],
    store: Store,
    lines: list[str],
    jobs: Sequence[JobResult],
    findings: Sequence[Finding],
    most: int | None = None,
    written: Mapping[str, Digests] | None = None,
    published: Mapping[str, Mapping[str, Any]] | None = None,
) -> Result:
    """Ends a playbook whose last task is the action _result: publishes the result, and leaves it the summary.

    `lines` say what the run did. `published` is what the result says of each job: by default, whether it is ready.
    """
    play = Play(action, task_vars)
    remaining = finish_run(play, store, jobs, findings, most, written)
    if published is None:
        published = {name: {"ready": ready} for name, ready in readiness(jobs, findings).items()}
    outcome = Outcome(playbook_of(task_vars), action.check_mode, findings, published)
    result = summary_result([*lines, *outcome.closing_lines(task_vars)], remaining, most)
    hosts = [host for host in store.get(_RUN).hosts if host in play.active_hosts]
    if hosts:
        last = replace(store.get(HOST_RESULT, hosts[-1]), summary=result.pop("summary"))
        store.put(HOST_RESULT, last, hosts[-1])
        if "errors" not in result:
            result = {}
    return {**result, **outcome.as_stats()}


def start_run(
    play: Play, store: Store, servers: Mapping[str, Server], fail_on: str, hosts: list[str] | None = None
) -> None:
    """Stores what `finish_run` needs. `fail_on` is the first host's value, so the other servers must agree.

    A role without discovery gives the `hosts` that run it.
    """
    for name, server in servers.items():
        own = server.variables.get("ascend_fail_on", fail_on)
        if server.in_run and own != fail_on:
            difference = f"ascend_fail_on is {fail_on} for the play's first host, and {short_repr(own)} for {name}."
            raise AscendError(f"{difference} Set one value for the whole run.")
    digests: dict[str, Digests] = {}
    for name, server in servers.items():
        if server.in_run and server.facts:
            digests[name] = {job: deployment.digests() for job, deployment in server.deployed.items()}
    store.put(_RUN, _Run(fail_on, hosts or play.hosts_in_role, digests))


def finish_run(
    play: Play,
    store: Store,
    jobs: Sequence[JobResult],
    findings: Sequence[Finding],
    most: int | None = None,
    written: Mapping[str, Digests] | None = None,
) -> list[Finding]:
    """Stores each host's result for the action _result. Returns the findings that no failing host will print.

    The task that calls this runs once, so it must not fail: that would fail every host, in the first one's name.
    `written` holds the digests that the run changed, by server.
    """
    run = store.get(_RUN)
    severities = FAILING_SEVERITIES[run.fail_on]
    failing = [finding for finding in findings if finding.severity in severities]
    hosts = [host for host in run.hosts if host in play.active_hosts]
    failures = assign_failures(failing, jobs, hosts, failed_hosts())
    errors_first = sorted(failing, key=lambda finding: finding.severity != ERROR)
    printable = {id(finding) for finding in errors_first[:most]}
    for host, fact in host_results(jobs, findings, play.active_hosts).items():
        failure = _failed_result(failures[host], printable) if host in failures else None
        facts = {"ascend_result": fact}
        if host in run.digests:
            facts.update(as_fact({**run.digests[host], **(written or {}).get(host, {})}))
        store.put(HOST_RESULT, HostResult(facts, failure), host)
    assigned: set[int] = set()
    for one in failures.values():
        assigned.update(map(id, one.findings))
    return [finding for finding in findings if id(finding) not in assigned]


def _failed_result(failure: Failure, printable: set[int]) -> Result:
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
