"""Sends a server its planned operator packages and installs them. The task fails if any could not be installed."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.operators import SERVER_PLAN, OperatorStore, message_of
from ..plugin_utils.operators.planner import Release, blocked_vendors


class ActionModule(Action):
    """Takes `plan`, and passes its other options on to the module."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = OperatorStore(options.pop("plan"))
        host = str(task_vars["inventory_hostname"])
        plan = store.get(SERVER_PLAN, host)
        failures = blocked_vendors(host, plan, store.failed_builds())
        packages = []
        for release in plan.releases:
            if release.declaration.vendor not in failures:
                packages.append(self._send_package(store, release, release.id in plan.missing))

        result: Result = {"changed": False}
        if packages or plan.absent or not plan.files_are_current:
            result = self.call("_install_operators", dict(options, packages=packages, absent=plan.absent), task_vars)
            failures.update(result.pop("failures", {}))

        messages = []
        if result.get("failed"):
            messages.append(message_of(result))
        for vendor, reason in failures.items():
            messages.append(f"{vendor} was not installed. {reason}")
        if messages:
            result.update(failed=True, msg="\n".join(messages))
        return result

    def _send_package(self, store: OperatorStore, release: Release, missing: bool) -> dict[str, Any]:
        """Sends the file if the server needs it, and returns the package as the module takes it."""
        vendor = release.declaration.vendor
        package = {
            "vendor": vendor,
            "version": release.version,
            "release": release.id,
            "priority": release.declaration.priority,
        }
        if missing and not self.check_mode:
            local = store.package(release)
            package.update(file=self.send_file(local.path, f"{vendor}.run"), checksum=local.checksum)
        return package
