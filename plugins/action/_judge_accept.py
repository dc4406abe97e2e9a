"""Begins an acceptance, takes the answers of each turn and orders the next, and in the end writes the report."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from ..module_utils.errors import AscendError
from ..plugin_utils.acceptance import report as reporting
from ..plugin_utils.acceptance.run import Acceptance, Answer
from ..plugin_utils.acceptance.servers import NOT_TESTED, VARIABLES
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.hosts import HostSettings
from ..plugin_utils.ansible_api.output import (
    FAIL_ON_ARGUMENT,
    NOT_WRITTEN,
    OUTPUT_ARGUMENT,
    end_run,
    output_directory,
    skips_output,
    start_run,
    write_outputs,
)
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_acceptance import ACCEPTANCE, ANSWERS, ORDERS, StoredAcceptance
from ..plugin_utils.cluster import Server
from ..plugin_utils.findings import Finding, join_names, plural, warning
from ..plugin_utils.jobs.declarations import named_jobs, read_jobs, selected_names
from ..plugin_utils.reports.pages import acceptance_page, as_json

_MOST_LINES = 30
_OUTSIDE_LIMIT = "Outside --limit."


class ActionModule(Action, connects=False):
    ARGUMENTS = {"plan": {"type": "str"}, **OUTPUT_ARGUMENT, **FAIL_ON_ARGUMENT}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play, store = Play(self, task_vars), Store(options["plan"])
        directory = None if skips_output(options["output_dir"]) else output_directory(options["output_dir"])
        if options["plan"]:
            stored = store.get(ACCEPTANCE)
            stored.run.advance(_take_answers(store, stored.run), time.time())
        else:
            if directory:
                self._remove_last_report(directory)
            stored = self._begin(play)
            start_run(play, store, stored.servers, options["fail_on"])

        result = {"changed": False, "directory": str(store.directory), "continues": False}
        if options["plan"] and (self.check_mode or not stored.run.orders):
            lines, findings = _preview(stored.run) if self.check_mode else _report(stored, directory)
            return {**result, **end_run(self, task_vars, store, lines, [], findings, _MOST_LINES)}
        store.put(ACCEPTANCE, stored)
        for host, orders in stored.run.orders.items():
            store.put(ORDERS, orders, host)
            store.put(ANSWERS, {}, host)
        waits = any("wait" in orders for orders in stored.run.orders.values())
        Display().display(f"Next: {stored.run.title}")
        return {**result, "continues": True, "waits": waits}

    def _begin(self, play: Play) -> StoredAcceptance:
        servers = play.discovered_servers()
        variables = {name: server.variables for name, server in servers.items()}
        declared = read_jobs(variables, play.patterns.select)
        selected = selected_names(variables, declared)
        in_jobs = set(servers)
        if named_jobs(variables):
            faults = [finding for name in selected for finding in declared.faulty.get(name, ())]
            if faults:
                raise AscendError(str(faults[0]))
            in_jobs = {host for job in declared.present if job.name in selected for host in job.hosts}

        settings, left_out = HostSettings(self), {}
        for name, server in servers.items():
            if server.in_maintenance:
                left_out[name] = "In maintenance."
            elif name not in in_jobs:
                left_out[name] = "In no job of ascend_only_jobs."
            elif not server.in_run:
                left_out[name] = _OUTSIDE_LIMIT
            else:
                own = settings.read(play.variables_of(name), VARIABLES)
                servers[name] = replace(server, variables={**server.variables, **own})
        chosen = [name for name in servers if name not in left_out]
        run = Acceptance(servers, chosen, [job.hosts for job in declared.present])
        for name in play.outside_play():
            left_out[name] = "Not among the play's hosts."
            servers[name] = Server(name, None, in_run=False)
        return StoredAcceptance(run, servers, left_out)

    def _remove_last_report(self, directory: str) -> None:
        """A run that is interrupted must not seem to have passed."""
        names = (reporting.JSON_NAME, reporting.PAGE_NAME)
        write_outputs(directory, dict.fromkeys(names), self.check_mode)
        if any(os.path.isfile(f"{directory}/{name}") for name in names):
            Display().warning(f"The acceptance report in {directory} is from an earlier run.")


def _preview(run: Acceptance) -> tuple[list[str], list[Finding]]:
    """The summary and the findings of check mode."""
    fabrics = {subject.fabric for subject in run.subjects.values()} - {None}
    lone = [name for name, subject in run.subjects.items() if subject.fabric is None]
    lines = ["Check mode starts no test, and writes no report."]
    lines.append(f"{plural(len(run.subjects), 'server')} would be tested, on {plural(len(fabrics), 'fabric')}.")
    if lone:
        lines.append(f"These have no partner, and would be tested only alone: {join_names(lone)}.")
    return lines, reporting.refusals(run)


def _report(stored: StoredAcceptance, directory: str | None) -> tuple[list[str], list[Finding]]:
    """Writes the report if there is a directory. Returns the summary and the findings."""
    findings = reporting.find_faults(stored.run)
    outside = [name for name, reason in stored.left_out.items() if reason == _OUTSIDE_LIMIT]
    if outside:
        message = f"These servers are outside --limit, and were not tested: {join_names(outside)}."
        findings.append(warning(NOT_TESTED, message, "Run without --limit."))
    report = reporting.make_report(stored.run, stored.servers, stored.left_out, findings)
    if directory is None:
        return [reporting.headline(report), NOT_WRITTEN], findings
    # The page is written first, so that acceptance.json does not say ok after a run that fails for the page.
    failures = write_outputs(directory, {reporting.PAGE_NAME: acceptance_page(report)}, check_mode=False)
    if failures:
        report = reporting.make_report(stored.run, stored.servers, stored.left_out, failures + findings)
    failures += write_outputs(directory, {reporting.JSON_NAME: as_json(report)}, check_mode=False)
    return [reporting.headline(report), f"the report: {directory}/{reporting.PAGE_NAME}"], failures + findings


def _take_answers(store: Store, run: Acceptance) -> dict[str, dict[str, Answer]]:
    answers = {}
    for host, orders in run.orders.items():
        answers[host] = {**dict.fromkeys(orders, Answer(failure="it left the play")), **store.get(ANSWERS, host)}
        store.remove(ORDERS, host)
    return answers
