"""Gives one server its planned files."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.managed_file import DIFF_MAX_BYTES
from ..plugin_utils.controller.action import Action, Result
from ..plugin_utils.controller.plan_store import PlanStore, StoredFile


class ActionModule(Action):
    ARGUMENTS = {
        "plan": {"type": "str", "required": True},
        "root": {"type": "path", "default": "/"},
        "config_dir": {"type": "str", "required": True},
        "backup": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = PlanStore(options["plan"])
        files = store.files_of(str(task_vars["inventory_hostname"]))
        if not files:
            return {"changed": False}
        wanted = [
            file.wanted(posixpath.join(options["config_dir"], file.job, file.name), on_server=True) for file in files
        ]
        arguments = {"root": options["root"], "backup": options["backup"], "files": wanted, **self.login()}

        def send(chosen: list[StoredFile]) -> Result:
            contents = {file.checksum: store.packed(file.checksum) for file in chosen if file.checksum}
            return self.call("_files", {**arguments, "contents": contents}, task_vars)

        answer = send([file for file in files if not file.held and self._needs_content(file)])
        outcomes = answer.get("files", [])
        if any(outcome.get("missing") for outcome in outcomes):
            # The server's files changed since the survey.
            answer = send(files)
            outcomes = [new if old.get("missing") else old for old, new in zip(outcomes, answer.get("files", []))]
        if answer.get("failed"):
            return answer
        failures = {file.job: outcome["error"] for file, outcome in zip(files, outcomes) if "error" in outcome}
        return {
            "changed": any(outcome["changed"] for outcome in outcomes),
            "diff": [entry for outcome in outcomes for entry in outcome.get("diff", [])],
            "changed_jobs": [file.job for file, outcome in zip(files, outcomes) if outcome["changed"]],
            "failures": failures,
            **({"failed": True, "msg": " ".join(dict.fromkeys(failures.values()))} if failures else {}),
        }

    def _needs_content(self, file: StoredFile) -> bool:
        return not self._task.check_mode or (self._task.diff and file.size <= DIFF_MAX_BYTES)
