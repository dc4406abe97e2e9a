"""Does one server's share of start, stop or status."""

from __future__ import annotations

import time
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..plugin_utils.ansible_api.action import Action, Result, failure_of, full_diff
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_runs import (
    LAUNCHES,
    NEWS,
    ROUND,
    SEEN,
    STARTED,
    STOPPED,
    STOPS,
    Acted,
    Round,
    runs_in,
)
from ..plugin_utils.options import plain
from ..plugin_utils.runs import ServerRuns

_PROGRESS_EVERY_S = 30
_TRIES = 3


class ActionModule(Action):
    """`step` is read, start, stop or watch. All but read leave their answer in the store `plan`, and never fail."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        step, plan = options.pop("step"), options.pop("plan", None)
        self._options = {**options, **self.login()}
        self._task_vars = task_vars
        host = task_vars["inventory_hostname"]
        if step == "read":
            return self._ask()
        store = Store(plan)
        if step == "watch":
            self._watch(store, store.get(ROUND), host)
            return {"changed": False}

        orders = store.get_list(LAUNCHES, host) if step == "start" else store.get(STOPS).orders(host, time.time())
        if not orders:
            return {"changed": False}
        answer = self._ask(**{step: orders})
        seen = runs_in(answer)
        store.put(SEEN, seen, host)
        failures = answer.get("failures", dict.fromkeys((order["job"] for order in orders), seen.problem))
        store.put(STARTED if step == "start" else STOPPED, Acted(answer.get("changed_jobs", ()), failures), host)
        return {"changed": answer.get("changed", False), "diff": full_diff(answer.get("diff", []), self._task_vars)}

    def _ask(self, **orders: Any) -> Result:
        try:
            # A launch holds the container's options.
            arguments = {**self._options, **orders}
            answer: Result = plain(self.call("_runs", arguments, self._task_vars, has_secrets="start" in orders))
        except AnsibleError as failure:
            return {"unreachable": True, "msg": str(failure)}
        if answer.get("failed"):
            return {"failed": True, "msg": failure_of(answer)}
        return answer

    def _watch(self, store: Store, this_round: Round, host: str) -> None:
        """Asks until the round ends. Servers wait for a fork, so one that comes late still asks once."""
        if host not in this_round.hosts:
            return
        before = _news(store.get(SEEN, host), this_round.jobs)
        next_line = time.time() + _PROGRESS_EVERY_S
        while True:
            seen = self._ask_until_answered()
            store.put(SEEN, seen, host)
            if _news(seen, this_round.jobs) != before:
                store.put(NEWS, True, str(this_round.number))
            waited = time.time() - this_round.began
            if host == this_round.hosts[0] and time.time() >= next_line:
                next_line = time.time() + max(_PROGRESS_EVERY_S, waited / 20)
                for line in this_round.lines:
                    Display().display(f"{line} ({waited:.0f} s)")
            next_time = time.time() + min(30, 1 + waited / 30)
            while time.time() < min(next_time, this_round.deadline):
                if store.has(NEWS, str(this_round.number)):
                    return
                time.sleep(0.1)
            if seen.time >= this_round.deadline:
                return

    def _ask_until_answered(self) -> ServerRuns:
        """One lost connection does not end a long wait."""
        seen = runs_in(self._ask())
        for _try in range(_TRIES - 1):
            if seen.problem:
                time.sleep(2)
                seen = runs_in(self._ask())
        return seen


def _news(seen: ServerRuns, jobs: list[str]) -> object:
    return seen.problem, [(run.number, run.state, run.is_ready) for job, run in seen.runs.items() if job in jobs]
