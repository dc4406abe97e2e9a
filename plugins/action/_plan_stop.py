"""Decides, once, which jobs to stop."""

from __future__ import annotations

import time
from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_runs import STOPS, Stops, check_seconds


class ActionModule(Action, connects=False):
    ARGUMENTS = {"grace": {"type": "raw"}}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        check_seconds("ascend_stop_timeout", options["grace"])
        jobs = Play(self, task_vars).job_choice()
        store = Store()
        store.put(STOPS, Stops(dict.fromkeys(jobs.named or jobs.members), time.time()))
        return {"changed": False, "directory": str(store.directory)}
