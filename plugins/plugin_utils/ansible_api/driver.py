"""Runs any workflow through Ansible's tasks. The roles repeat `_call` on every host and `_advance` once, to the end.

Between the tasks, the workflow, its orders and the servers' answers lie in the store. Only a few words are registered,
as `_ascend_run`: they tell the next tasks whether they have work on each host, or need to run only once.
"""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ansible.utils.display import Display

from ...module_utils.errors import AscendError
from ..findings import WARNING, errors
from ..jobs.declarations import named_jobs
from ..orders import LEFT_PLAY, SHELL, SKIPS_ROLE, Answer, Order
from ..reports.output import Output
from ..reports.summary import Result, as_published, closing_lines, each_once
from ..workflows.workflow import Round, Step, Workflow, find_workflow, settings_for
from .action import Action, TaskResult
from .command_line import read_command_line
from .compat import uses_summary_callback
from .failures import failures_by_host
from .payload import packed_sources
from .play import PlayReader
from .store import Key, Store

_TRIES_IN_A_WAIT = 3


@dataclass
class _Run:
    """`asked` are the servers that have an order, and `skipping` those that a condition keeps out of the role."""

    workflow: Workflow
    has_templates: bool
    rounds: int = 0
    asked: list[str] = field(default_factory=list)
    skipping: set[str] = field(default_factory=set)
    # By server, those that went with the last round.
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Errand:
    """One server's part of a round."""

    order: Order
    settings: Mapping[str, Any]
    until: float | None
    shows_diff: bool
    facts: Mapping[str, Any]


@dataclass(frozen=True)
class Ending:
    """The last task prints `shown` for the host `last`, so that it ends the output. A `refusal` fails all hosts."""

    shown: Mapping[str, list[str]]
    last: str
    refusal: str


_RUN = Key[_Run]("run")
ENDING = Key[Ending]("ending")
# By checksum, and by the name of an order.
_CONTENT = Key[str]("content")
_SOURCES = Key[str]("sources")
# By the number of a round: a server has seen a change, so all end their wait.
_NEWS = Key[bool]("news")
# These are by server.
_ERRAND = Key[_Errand]("errand")
_ANSWER = Key[Answer]("answer")
FACTS = Key[Mapping[str, Any]]("facts")
FAILURE = Key[TaskResult]("failure")


def store_of(task_vars: Mapping[str, Any]) -> Store:
    directory = task_vars.get("_ascend_run", {}).get("directory")
    if not directory:
        raise AscendError("The role's first task did not run. A condition on the role must be true for the first host.")
    return Store(str(directory))


class Driver:
    """The work of the task that runs once."""

    def __init__(self, action: Action, task_vars: Mapping[str, Any], store: Store) -> None:
        self._action = action
        self._task_vars = task_vars
        self._store = store
        self._reader = PlayReader(action, task_vars)

    def begin(self, name: str, role: str) -> TaskResult:
        kind = find_workflow(name)
        output = self._reader.output()
        # A task that runs once sets its facts on every host.
        facts = {"ansible_facts": dict(kind.prepare(output))}
        try:
            play = self._reader.read(kind, role, output, str(self._store.directory))
        except AscendError as refusal:
            return {**facts, **self._end(Result(refusal=str(refusal)), role, output, None)}
        run = _Run(kind(play), self._reader.saw_templates)
        try:
            self._reader.refuse_wrong_names()
            play.in_maintenance()
        except AscendError as refusal:
            return {**facts, **self._go_on(run, run.workflow.refused(refusal))}
        # This stands until the end replaces it, so that a run which is cut short publishes no pass.
        unfinished = _stats(Result(refusal="unfinished"), role, play.check_mode)
        return {**facts, **unfinished, **self._go_on(run, run.workflow.advance({}))}

    def advance(self) -> TaskResult:
        run = self._store.get(_RUN)
        answers = {host: self._take_answer(run, host) for host in run.asked}
        if run.has_templates and any("ansible_facts" in answer.values for answer in answers.values()):
            try:
                # A template may use the facts that discovery has just set.
                self._reader.read_variables(type(run.workflow), run.workflow.play)
            except AscendError as refusal:
                return self._go_on(run, run.workflow.refused(refusal))
        return self._go_on(run, run.workflow.advance(answers))

    def _take_answer(self, run: _Run, host: str) -> Answer:
        self._store.remove(_ERRAND, host)
        if self._store.has(_ANSWER, host):
            answer = self._store.get(_ANSWER, host)
            self._store.remove(_ANSWER, host)
            return answer
        if host not in self._reader.active_hosts:
            return LEFT_PLAY
        run.skipping.add(host)
        return SKIPS_ROLE

    def _go_on(self, run: _Run, step: Step) -> TaskResult:
        play = run.workflow.play
        if isinstance(step, Result):
            return self._end(step, play.role, play.output, run)
        self._hand_out(run, step)
        run.rounds += 1
        run.asked = list(step.orders)
        run.facts = {host: own for host, own in step.facts.items() if host in step.orders}
        self._store.put(_RUN, run)
        return {
            "directory": str(self._store.directory),
            "continues": True,
            "round": run.rounds,
            "title": step.title,
            "servers": len(step.orders),
            "via": step.via,
        }

    def _hand_out(self, run: _Run, step: Round) -> None:
        for checksum, content in step.contents.items():
            self._store.put(_CONTENT, content, checksum)
        for name in {order.name for order in step.orders.values()}:
            if not self._store.has(_SOURCES, name):
                self._store.put(_SOURCES, "" if name == SHELL else packed_sources(name), name)
        for host, order in step.orders.items():
            settings = settings_for(run.workflow.play, host)
            if step.via:
                settings["root"] = self._reader.root_of(step.via)
            errand = _Errand(order, settings, step.until, self._shows_diff(run), step.facts.get(host, {}))
            self._store.put(_ERRAND, errand, host)

    def _shows_diff(self, run: _Run) -> bool:
        return bool(self._task_vars.get("ansible_verbosity")) or not run.workflow.SAYS_CHANGES

    def _end(self, result: Result, role: str, output: Output, run: _Run | None) -> TaskResult:
        """This task must not fail: it runs once, so that would fail every host, in the first one's name."""
        reader, named = self._reader, []
        hosts = [host for host in reader.hosts if host in reader.active_hosts and not (run and host in run.skipping)]
        left = set(reader.hosts) - reader.active_hosts
        failed_before = set() if left and self._action.play_may_end_hosts else left
        failures, unassigned = failures_by_host(result, role, hosts, failed_before)
        for host, failure in failures.items():
            self._store.put(FAILURE, failure, host)
        given = run.facts if run else {}
        lacking = [host for host in hosts if host in result.facts and result.facts[host] != given.get(host)]
        for host in lacking:
            self._store.put(FACTS, result.facts[host], host)

        with contextlib.suppress(AscendError):
            named = sorted(named_jobs(run.workflow.play.variables)) if run else []
        command = read_command_line(self._task_vars, named)
        closing = closing_lines(result, role, self._action.check_mode, command)
        notices = [*output.warnings, *result.warnings]
        registered: TaskResult = {
            "directory": str(self._store.directory),
            "continues": False,
            "has_facts": bool(lacking),
            "has_failures": bool(failures),
            "changed": result.changed,
            "diff": list(result.diff) if run and self._shows_diff(run) else [],
            **_stats(result, role, self._action.check_mode),
        }
        shown = {}
        if uses_summary_callback():
            warnings = each_once(one for one in result.findings if one.severity == WARNING)
            failed = [*each_once(errors(result.findings)), *filter(None, [result.refusal])]
            lines = list(result.lines)
            registered["screen"] = {
                "warnings": notices + warnings,
                "errors": failed,
                "lines": lines,
                "closing": closing,
                "is_whole": result.is_whole or self._action.diff_mode,
            }
        else:
            warnings = each_once(one for one in unassigned if one.severity == WARNING)
            for text in [*notices, *warnings]:
                Display().warning(text)
            shown = {"errors": each_once(errors(unassigned)), "summary": [*result.lines, *closing]}
        shown = {key: texts for key, texts in shown.items() if texts}
        self._store.put(ENDING, Ending(shown, hosts[-1] if failures else "", result.refusal))
        return registered


def call_server(action: Action, task_vars: dict[str, Any]) -> TaskResult:
    """The work of the task that runs on every host. It never fails, so that the workflow can name a dead server."""
    store, host = store_of(task_vars), str(task_vars["inventory_hostname"])
    if not store.has(_ERRAND, host):
        return {"changed": False}
    errand = store.get(_ERRAND, host)
    sources = store.get(_SOURCES, errand.order.name)
    contents = {checksum: store.get(_CONTENT, checksum) for checksum in errand.order.contents}
    errand = replace(errand, settings={**errand.settings, "contents": contents})
    answer = action.send(errand.order, errand.settings, sources, task_vars)
    if errand.until is not None:
        answer = _wait_for_news(action, errand, sources, answer, task_vars)
    store.put(_ANSWER, answer, host)
    result = {
        "changed": answer.values.get("changed", False),
        "diff": answer.values.get("diff", []) if errand.shows_diff else [],
    }
    # For the callback's line of progress.
    result["has_answered"] = True
    if "ansible_facts" in answer.values or errand.facts:
        result["ansible_facts"] = {**answer.values.get("ansible_facts", {}), **errand.facts}
    return result


def _wait_for_news(action: Action, errand: _Errand, sources: str, answer: Answer, task_vars: dict[str, Any]) -> Answer:
    """Asks again until the round ends. One lost connection does not end a long wait.

    An answer's lines in `shown` are printed at once, and its `again` replaces arguments for the next call.
    """
    store, this_round = store_of(task_vars), str(task_vars["_ascend_run"]["round"])
    failures = 0
    while True:
        failures = failures + 1 if answer.failure else 0
        if answer.values.get("shown"):
            _show_at_once(answer.values["shown"])
        arguments = {**errand.order.arguments, **answer.values.get("again", {})}
        errand = replace(errand, order=replace(errand.order, arguments=arguments))
        if answer.values.get("has_news") or failures == _TRIES_IN_A_WAIT:
            store.put(_NEWS, True, this_round)
            return answer
        if failures:
            time.sleep(2)
        elif store.has(_NEWS, this_round) or time.monotonic() >= (errand.until or 0):
            return answer
        answer = action.send(errand.order, errand.settings, sources, task_vars)


def _show_at_once(lines: list[str]) -> None:
    """A worker that Ctrl-C ends in the middle of this keeps Ansible's queue locked, and Ansible then never exits."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        Display().display("\n".join(lines))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _stats(result: Result, role: str, check_mode: bool) -> TaskResult:
    """As set_stats returns it."""
    data = {"ascend_result": as_published(result, role, check_mode)}
    return {"ansible_stats": {"data": data, "per_host": False, "aggregate": False}}
