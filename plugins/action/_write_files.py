"""Gives one server its planned files and systemd units."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.managed_file import DIFF_MAX_BYTES
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result, failure_of
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.stored_plan import StoredFile, StoredPlan


class ActionModule(Action):
    ARGUMENTS = {
        **PLAN_ARGUMENT,
        "root": {"type": "path", "default": "/"},
        "config_dir": {"type": "str", "required": True},
        "backup": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = StoredPlan(options["plan"])
        host, play = task_vars["inventory_hostname"], Play(self, task_vars)
        result = self._write(store, store.files_of(host, play), options, task_vars)
        launches = store.boot_launches_of(host, play)
        if not launches:
            return result
        answer = self.call("_boot_units", {"root": options["root"], "launches": launches, **self.login()}, task_vars)
        return {
            **result,
            "changed": result.get("changed", False) or answer.get("changed", False),
            "diff": result.get("diff", []) + answer.get("diff", []),
            "boot_failures": answer.get("failures", dict.fromkeys(launches, f"{failure_of(answer)}.")),
        }

    def _write(
        self, store: StoredPlan, files: list[StoredFile], options: dict[str, Any], task_vars: dict[str, Any]
    ) -> Result:
        if not files:
            return {"changed": False}
        desired, contents = [], {}
        for file in files:
            desired.append(file.desired(posixpath.join(options["config_dir"], file.job, file.name), on_server=True))
            if file.checksum and self._needs_content(file):
                contents[file.checksum] = store.packed_content(file.checksum)
        arguments = {"root": options["root"], "backup": options["backup"], "files": desired, "contents": contents}
        answer = self.call("_write_files", {**arguments, **self.login()}, task_vars)
        if answer.get("failed"):
            return answer

        result: Result = {"changed": False, "changed_jobs": [], "diff": [], "failures": {}}
        for file, outcome in zip(files, answer["files"]):
            result["diff"] += outcome.get("diff", [])
            if outcome["changed"]:
                result["changed"] = True
                result["changed_jobs"].append(file.job)
            if "error" in outcome:
                result["failures"][file.job] = outcome["error"]
        if result["failures"]:
            result.update(failed=True, msg=" ".join(dict.fromkeys(result["failures"].values())))
        return result

    def _needs_content(self, file: StoredFile) -> bool:
        if file.replaces == file.checksum:
            return False
        return not self.check_mode or (self.diff_mode and file.size <= DIFF_MAX_BYTES)
