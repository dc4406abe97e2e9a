"""The play's servers, as the tasks that run once see them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.network.ports import Port
from ..cluster import ExistingFile, Server
from ..options import plain
from ..plan.plan import NETWORK, Plan
from ..plan.planner import make_plan
from ..stored_facts import read_facts
from .action import Action
from .hosts import HostPatterns, HostVariables


class Play:
    def __init__(self, action: Action, task_vars: Mapping[str, Any]) -> None:
        self._play = action._task.get_play()
        self._loader = action._loader
        self._task_vars = task_vars
        self._reader = HostVariables(action._task, action._templar)

    def refuse_batches(self) -> None:
        if self._play.serial:
            raise AscendError("The play sets serial, but a plan needs all of its servers at once. Remove serial.")
        if str(self._play.strategy).endswith(("free", "host_pinned")):
            raise AscendError(f"Under the strategy {self._play.strategy}, no server waits. Use strategy: linear.")

    def servers(self) -> tuple[dict[str, Server], HostPatterns]:
        self.refuse_batches()
        patterns = HostPatterns(self._task_vars["groups"], self._loader)
        return read_servers(
            patterns.match(plain(self._play.hosts)), self._reader, self._task_vars, surveyed=True
        ), patterns

    def plan(
        self, servers: Mapping[str, Server], patterns: HostPatterns, parts: Collection[str], protect_running_jobs: bool
    ) -> Plan:
        outside = [name for name in plain(self._task_vars["groups"].get("ascend", [])) if name not in servers]
        others = {name: self._reader.settings(self._reader.raw(name)) if NETWORK in parts else {} for name in outside}
        return make_plan(servers, patterns.select, parts, others, protect_running_jobs)

    def results(self, variable: str, hosts: Iterable[str]) -> dict[str, dict[str, Any]]:
        """What each host registered in this play."""
        alive, gone = set(self._task_vars["ansible_play_hosts"]), {"failed": True, "msg": "the server left the play"}
        return {
            host: (plain(self._reader.raw(host).get(variable)) if host in alive else None) or gone for host in hosts
        }


# The variable in which the role discover registers this run's survey.
SURVEY = "_ascend_survey"
_REPLACE = "Bring it back, or put a spare in its place."


def read_servers(
    names: Iterable[str], reader: HostVariables, task_vars: Mapping[str, Any], surveyed: bool
) -> dict[str, Server]:
    """A dead host keeps its cached facts, so where there was a survey, only that counts for the run's hosts."""
    in_run, alive = set(task_vars["ansible_play_hosts_all"]), set(task_vars["ansible_play_hosts"])
    servers = {}
    for name in names:
        raw = reader.raw(name)
        if name in in_run and name not in alive:
            server = Server(name, None, f"The server failed, or was unreachable, in an earlier task. {_REPLACE}")
        elif name in in_run and surveyed:
            server = _from_survey(name, plain(raw.get(SURVEY)))
        else:
            server = _from_stored(name, plain(raw.get("ansible_facts", {}).get("ascend")), name in in_run)
        servers[name] = replace(server, variables=reader.settings(raw))
    return servers


def failure_of(result: Mapping[str, Any]) -> str:
    """The cause in a failed task's result, on one line."""
    said = " ".join(str(result.get(key) or "") for key in ("msg", "module_stderr"))
    return " ".join(said.split())[:400].removeprefix("Task failed: ").rstrip(".") or "no reason was given"


def _from_survey(name: str, result: Any) -> Server:
    if not isinstance(result, dict) or result.get("skipped"):
        return Server(name, None, "Discovery did not run on the server. Run the role on all of the play's hosts.")
    if result.get("unreachable"):
        return Server(name, None, f"The server is unreachable ({failure_of(result)}). {_REPLACE}")
    if result.get("failed"):
        return Server(name, None, f"Discovery failed: {failure_of(result)}.")
    return discovered_server(name, result)


def discovered_server(name: str, result: Mapping[str, Any]) -> Server:
    return Server(
        name,
        read_facts(result["ansible_facts"]["ascend"]),
        existing={
            job: {file: ExistingFile(**one) for file, one in files.items()}
            for job, files in result["directories"].items()
        },
        directory_paths=result["directory_paths"],
        ports={int(npu): Port(**port) for npu, port in result.get("ports", {}).items()},
        saved_addresses=result.get("saved_addresses"),
        container=result["container"],
        missing_accounts=result["missing_accounts"],
        model_configs=result["model_configs"],
        inspection=result["inspection"],
    )


def _from_stored(name: str, stored: Any, in_run: bool) -> Server:
    if stored is None and in_run:
        return Server(name, None, "The server has no facts. Run npuops.ascend.npu_facts on it first.")
    if stored is None:
        problem = "The server is outside --limit, and has no cached facts. Run without --limit, or with a fact cache."
        return Server(name, None, problem, in_run)
    try:
        return Server(name, read_facts(stored), in_run=in_run)
    except AscendError as failure:
        return Server(name, None, str(failure), in_run)
