"""Decides, once, which jobs start on which servers."""

from __future__ import annotations

import time
from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import start_run
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_runs import LAUNCHES, PROGRESS, SEEN, STOPS, Progress, Stops, check_seconds
from ..plugin_utils.plan.plan import FILE_PARTS
from ..plugin_utils.plan.starting import Launch, plan_start
from ..plugin_utils.runs import ServerRuns


class ActionModule(Action, connects=False):
    ARGUMENTS = {"restart": {"type": "bool", "default": False}, "timeout": {"type": "raw"}, "grace": {"type": "raw"}}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        check_seconds("ascend_start_timeout", options["timeout"])
        check_seconds("ascend_stop_timeout", options["grace"])
        play = Play(self, task_vars)
        servers = play.discovered_servers()
        plan = play.plan(servers, FILE_PARTS, protect_running_jobs=False)
        start = plan_start(plan, servers, options["restart"])

        store = Store()
        # A job that does not start is never a pass, whatever ascend_fail_on says.
        start_run(play, store, {}, "error")
        now = time.time()
        waiting = [job.name for job in start.jobs]
        store.put(PROGRESS, Progress(start, list(servers), now, waiting, list(start.findings), dict(start.skipped)))
        launches: dict[str, list[Launch]] = {}
        for job in start.jobs:
            for host, launch in job.launches.items():
                launches.setdefault(host, []).append(launch)
        for host, server in servers.items():
            store.put(SEEN, ServerRuns(server.runs, server.problem, now), host)
            if host in launches:
                store.put(LAUNCHES, launches[host], host)
        restarts = {job.name: job.number - 1 for job in start.jobs if job.restarts}
        store.put(STOPS, Stops(restarts, now, start.hosts_to_stop()))
        return {"changed": False, "directory": str(store.directory), "restarts": bool(restarts)}
