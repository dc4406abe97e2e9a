"""Gives one server its planned files and systemd units."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.job_directories import JOB_FILES, RECORD_NAME
from ..module_utils.managed_file import DIFF_MAX_BYTES
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result, failure_of, full_diff
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.stored_plan import StoredFile, StoredPlan
from ..plugin_utils.plan.change_words import Change, file_changes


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
        arguments = {"root": options["root"], "launches": launches, **self.login()}
        answer = self.call("_boot_units", arguments, task_vars, has_secrets=True)
        return {
            **result,
            "changed": result.get("changed", False) or answer.get("changed", False),
            "diff": result.get("diff", []) + full_diff(answer.get("diff", []), task_vars),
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
        answer = self.call("_write_files", {**arguments, **self.login()}, task_vars, has_secrets=True)
        if answer.get("failed"):
            return answer

        result: Result = {"changed": False, "changed_jobs": [], "diff": [], "failures": {}}
        changed: dict[str, list[tuple[StoredFile, Result]]] = {}
        for file, outcome in zip(files, answer["files"]):
            result["diff"] += full_diff(outcome.get("diff", []), task_vars)
            if outcome["changed"]:
                result["changed"] = True
                result["changed_jobs"].append(file.job)
                changed.setdefault(file.job, []).append((file, outcome))
            if "error" in outcome:
                result["failures"][file.job] = outcome["error"]
        result["changes"] = {job: _in_words(outcomes) for job, outcomes in changed.items()}
        if result["failures"]:
            result.update(failed=True, msg=" ".join(dict.fromkeys(result["failures"].values())))
        return result

    def _needs_content(self, file: StoredFile) -> bool:
        if file.replaces == file.checksum:
            return False
        return not self.check_mode or (self.diff_mode and file.size <= DIFF_MAX_BYTES)


def _in_words(outcomes: list[tuple[StoredFile, Result]]) -> list[Change]:
    """What changes in one job's directory."""
    changes: list[Change] = []
    names: dict[str, list[str]] = {}
    for file, outcome in outcomes:
        if file.name == RECORD_NAME and len(outcomes) > 1:
            # The record follows the other files.
            continue
        if file.checksum is None:
            names.setdefault("removed", []).append(file.name if file.name in JOB_FILES else "a temporary file")
        elif file.replaces == "":
            names.setdefault("new", []).append(file.name)
        elif file.is_edited and file.replaces != file.checksum:
            changes.append((f"{file.name} was edited on the server,", "and is replaced"))
        elif "diff" in outcome:
            changes += file_changes(file.name, outcome["diff"])
        else:
            names.setdefault("changed", []).append(file.name)
    return [(f"{kind} files:", ", ".join(own)) for kind, own in names.items()] + changes
