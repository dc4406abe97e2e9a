"""Gives one host its result of the run.

That takes two tasks, since Ansible drops the facts of a task that fails: one sets the facts, and the next may fail.
"""

from __future__ import annotations

import json
from typing import Any

from ansible.utils.display import Display

from ..plugin_utils.ansible_api.action import Action, TaskResult
from ..plugin_utils.ansible_api.compat import PRINT_RESULT, prints_every_result
from ..plugin_utils.ansible_api.driver import ENDING, FACTS, FAILURE, store_of


class ActionModule(Action, connects=False):
    ARGUMENTS = {"step": {"type": "str", "choices": ["facts", "report"], "required": True}}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        store, host = store_of(task_vars), str(task_vars["inventory_hostname"])
        if options["step"] == "facts":
            return {"ansible_facts": store.get(FACTS, host)} if store.has(FACTS, host) else {}
        ending = store.get(ENDING)
        shown = ending.shown if ending.last in ("", host) else {}
        if ending.refusal:
            return {"failed": True, "msg": ending.refusal, "is_in_summary": True, **shown, **PRINT_RESULT}
        if store.has(FAILURE, host):
            failure = store.get(FAILURE, host)
            errors = {"errors": [*failure.get("errors", ()), *shown["errors"]]} if "errors" in shown else {}
            return {**failure, "is_in_summary": True, **shown, **errors, **(PRINT_RESULT if shown else {})}
        if shown and prints_every_result():
            return {**shown, **PRINT_RESULT}
        if shown:
            # Under display_ok_hosts=false, Ansible would print nothing of the result.
            Display().display(json.dumps(shown, indent=4, ensure_ascii=False))
        return {}
