"""Refuses misspelled variables, for the roles that make no plan. The others check them as they read the servers."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.hosts import HostSettings
from ..plugin_utils.options import plain


class ActionModule(Action, connects=False):
    ARGUMENTS = {}

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        # Where no server waits for another, Ansible ignores run_once.
        alone = self.play_strategy.endswith(("free", "host_pinned"))
        settings = HostSettings(self)
        for host in plain([task_vars["inventory_hostname"]] if alone else task_vars["ansible_play_batch"]):
            settings.check_names(host, self.variables_of(host))
        settings.refuse_wrong_names()
        return {"changed": False}
