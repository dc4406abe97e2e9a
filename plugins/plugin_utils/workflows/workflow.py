"""The base of the workflows. Each playbook is one: a plain object that is pickled between Ansible's tasks.

A workflow is a chain of methods. Each ends with a `Round`, which gives orders to servers and names the method that
takes their answers, or with the `Result`.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Union

from ...module_utils.errors import AscendError
from ..findings import join_names
from ..orders import Answer, Order
from ..reports.output import Output
from ..reports.summary import Result
from .play import Play

# By server. Each server that had an order has one, even if it is dead.
Answers = Mapping[str, Answer]
Step = Union["Round", Result]


@dataclass(frozen=True)
class Round:
    """`orders` are by server, and `title` says what they do. `contents` holds packed files by checksum, each once.

    With `until`, a server is asked again and again until that time.monotonic(), or until any answer `has_news`.
    With `via`, the one order goes to that host, which need not be in the play. Only plan_model's role allows it.
    `facts` are what the result is expected to give each server. If it does, that saves a task on every host.
    """

    title: str
    orders: Mapping[str, Order]
    then: Callable[[Answers], Step]
    contents: Mapping[str, str] = field(default_factory=dict)
    until: float | None = None
    via: str = ""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Workflow:
    # The ascend_ variables that it reads besides those of the jobs. The roles' argument specs give their types.
    SETTINGS: tuple[str, ...] = ()
    # Whether it plans, and so needs the fact cache and the servers outside the play.
    PLANS = False
    # Whether its result says each change once, in words. Then the diff of each server's files is only for -v.
    SAYS_CHANGES = False

    def __init__(self, play: Play) -> None:
        self.play = play
        self._then: Callable[[Answers], Step] | None = None
        self._hosts_by_warning: dict[str, dict[str, None]] = {}

    @classmethod
    def prepare(cls, output: Output) -> Mapping[str, Any]:
        """Runs before anything can be refused, even the variables. Returns facts for every host."""
        return {}

    def begin(self) -> Step:
        raise NotImplementedError

    def refused(self, refusal: AscendError) -> Result:
        """The result of a run that cannot go on."""
        return Result(refusal=str(refusal))

    def advance(self, answers: Answers) -> Step:
        """Takes the answers to the last round. The first call has none."""
        for host, answer in answers.items():
            for text in answer.values.get("warnings", ()):
                self._hosts_by_warning.setdefault(text, {})[host] = None
        try:
            step = self._then(answers) if self._then else self.begin()
            while isinstance(step, Round) and not step.orders:
                step = step.then({})
        except AscendError as refusal:
            step = self.refused(refusal)
        if isinstance(step, Round):
            self._then = step.then
            return step
        warnings = [f"{join_names(hosts, 4)}: {text}" for text, hosts in self._hosts_by_warning.items()]
        return replace(step, warnings=list(dict.fromkeys([*step.warnings, *warnings])))

    def call(self, other: Workflow, then: Callable[[Result], Step], answers: Answers | None = None) -> Step:
        """Runs another workflow as a part of this one."""
        step = other.advance(answers or {})
        if isinstance(step, Result):
            return then(step)
        return replace(step, then=partial(self.call, other, then))


def find_workflow(name: str) -> type[Workflow]:
    workflow: type[Workflow] = importlib.import_module(f".{name}", __package__).WORKFLOW
    return workflow


def settings_for(play: Play, host: str) -> dict[str, Any]:
    """What goes with every order to this server. module_utils/orders/call.py reads it."""
    return {
        "root": play.setting("root", host),
        "timeout": play.setting("tool_timeout", host),
        "parallel_queries": play.setting("parallel_queries", host),
        "directories": {name: play.setting(name, host) for name in ("config_dir", "log_dir", "state_dir")},
        "check_mode": play.check_mode,
        "diff_mode": play.diff_mode,
    }
