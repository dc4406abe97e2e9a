"""Gives one server its planned operator packages, and fails if it is denied one."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Result
from ..plugin_utils.ansible_api.operators import OperatorStore, SendingAction, message_of
from ..plugin_utils.operators.planner import Release


class ActionModule(SendingAction):
    ARGUMENTS = {
        "plan": {"type": "str", "required": True},
        "root": {"type": "path", "default": "/"},
        "prune": {"type": "bool", "required": True},
        "config_dir": {"type": "str", "required": True},
        "operator_dir": {"type": "str", "required": True},
        "timeout": {"type": "float", "required": True},
        "files_are_current": {"type": "bool", "required": True},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        plan, host = OperatorStore(options["plan"]), str(task_vars["inventory_hostname"])
        work = plan.work_of(host)
        failures = {**_failed_builds(plan, work.releases, host), **work.refusals}
        releases = [release for release in work.releases if release.declaration.vendor not in failures]
        result: Result = {"changed": False}
        if releases or work.absent or not options["files_are_current"]:
            arguments = {name: options[name] for name in ("root", "config_dir", "operator_dir", "timeout", "prune")}
            packages = [self._package(plan, release, release.id in work.lacking) for release in releases]
            result = self.call(
                "_install_packages", {**arguments, "packages": packages, "absent": work.absent}, task_vars
            )
            failures.update(result.pop("failures", {}))
        lines = [message_of(result)] if result.get("failed") else []
        lines += [f"{vendor} was not installed. {reason}" for vendor, reason in failures.items()]
        return {**result, "failed": True, "msg": "\n".join(lines)} if lines else result

    def _package(self, plan: OperatorStore, release: Release, lacking: bool) -> dict[str, Any]:
        vendor, priority = release.declaration.vendor, release.declaration.priority
        package = {"vendor": vendor, "version": release.version, "release": release.id, "priority": priority}
        if lacking and not self._task.check_mode:
            outcome = plan.outcome(release)
            package.update(file=self.send(outcome.path or "", f"{vendor}.run"), checksum=outcome.checksum)
        return package


def _failed_builds(plan: OperatorStore, releases: list[Release], host: str) -> dict[str, str]:
    """A failure on one kind of server holds the vendor back on all, so that their versions stay alike."""
    vendors, failures = {release.declaration.vendor for release in releases}, {}
    for task in plan.tasks():
        vendor, error = task.release.declaration.vendor, plan.outcome(task.release).error
        if error and vendor in vendors and (vendor not in failures or task.builder == host):
            failures[vendor] = error if task.builder == host else f"On {task.builder}: {_headline(error)}"
    return failures


def _headline(error: str) -> str:
    """Without the log's end, which the builder shows."""
    return error.partition(", and ends:\n")[0].rstrip(".") + "."
