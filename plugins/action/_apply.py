"""Gives one server its planned files."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.managed_file import DIFF_MAX_BYTES
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.store import PlanStore, StoredFile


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
        desired = [
            file.desired(posixpath.join(options["config_dir"], file.job, file.name), on_server=True) for file in files
        ]
        arguments = {"root": options["root"], "backup": options["backup"], "files": desired, **self.login()}
        contents = {file.checksum: store.packed(file.checksum) for file in files if file.checksum and self._sends(file)}
        answer = self.call("_files", {**arguments, "contents": contents}, task_vars)
        if answer.get("failed"):
            return answer
        outcomes = answer["files"]
        failures = {file.job: outcome["error"] for file, outcome in zip(files, outcomes) if "error" in outcome}
        return {
            "changed": any(outcome["changed"] for outcome in outcomes),
            "diff": [entry for outcome in outcomes for entry in outcome.get("diff", [])],
            "changed_jobs": [file.job for file, outcome in zip(files, outcomes) if outcome["changed"]],
            "failures": failures,
            **({"failed": True, "msg": " ".join(dict.fromkeys(failures.values()))} if failures else {}),
        }

    def _sends(self, file: StoredFile) -> bool:
        shown_or_written = not self._task.check_mode or (self._task.diff and file.size <= DIFF_MAX_BYTES)
        return file.replaces != file.checksum and bool(shown_or_written)
