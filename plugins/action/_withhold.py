"""Takes out of the plan each job that has a server whose network could not be set."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play, failure_of
from ..plugin_utils.ansible_api.store import PlanStore
from ..plugin_utils.findings import error, plural

_NAMES = {"network": "the NPU network", "tuning": "host tuning"}


class ActionModule(Action):
    ARGUMENTS = {"plan": {"type": "str", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = PlanStore(options["plan"])
        summary = store.summary()
        results = Play(self, task_vars).results("_ascend_configured", summary.configured)
        findings, unwired = [], set()
        for host, result in results.items():
            planned = [part for part, desired in store.get("settings", host).items() if desired]
            failures = result.get("failures", dict.fromkeys(planned, failure_of(result)))
            findings += [
                error(f"{part}-failed", f"Setting {_NAMES[part]} failed: {why}.", "", host=host)
                for part, why in failures.items()
            ]
            unwired.update([host] if "network" in failures else [])
        verb = "would change" if self._task.check_mode else "changed"
        counts = {
            name: sum(part in one.get("changed_parts", ()) for one in results.values()) for part, name in _NAMES.items()
        }
        notes = [f"{name} {verb} on {plural(count, 'server')}" for name, count in counts.items() if count]
        withheld = [job.name for job in summary.jobs if unwired.intersection(job.members)]
        if not self._task.check_mode:
            risk = "do not start it: NPU settings of its servers may have changed under its old files"
            notes += [f"{name}: {risk}" for name in withheld]
        store.put("withheld", withheld)
        store.put("configured", {"notes": notes, "findings": list(map(vars, findings))})
        return {"changed": False}
