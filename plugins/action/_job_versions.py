"""Reads the versions in the environments of one server's jobs, and keeps them in the store."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils.packing import pack
from ..plugin_utils.ansible_api.action import Action, Result, failure_of
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_check import JOB_SOFTWARE, PROBES
from ..plugin_utils.options import plain


class ActionModule(Action):
    """Takes `plan` in place of the module's `probes` and `scripts`."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store, host = Store(options.pop("plan")), task_vars["inventory_hostname"]
        probes = store.get_list(PROBES, host)
        if not probes:
            return {"changed": False}
        options.update(self.login())
        options["probes"] = [probe.request for probe in probes]
        options["scripts"] = [pack(probe.script) for probe in probes]
        try:
            result = plain(self.call("_job_versions", options, task_vars, has_secrets=True))
        except AnsibleConnectionFailure as failure:
            result = {"msg": str(failure)}
        answers = result.get("answers") or [{"error": failure_of(result)}] * len(probes)
        store.put(JOB_SOFTWARE, [probe.software(answer) for probe, answer in zip(probes, answers)], host)
        return {"changed": False}
