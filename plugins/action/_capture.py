"""Records one server's answers, and keeps them in a file, not in the host's variables."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.plan.discovery_request import discovery_request
from ..plugin_utils.plan.plan import PARTS


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        survey = {**discovery_request(PARTS, {}, {}, inspect=True), "subsets": ["all"], **options["survey"]}
        result = self.call("_capture", {**options, "survey": survey}, task_vars)
        if "record" in result:
            store = Store()
            store.put("record", result.pop("record"))
            result["directory"] = str(store.directory)
        return result
