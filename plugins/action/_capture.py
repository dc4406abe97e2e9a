"""Records one server's answers, and keeps them in a store, not in the host's variables."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.store import Key, Store
from ..plugin_utils.options import plain
from ..plugin_utils.plan.discovery_request import discovery_request
from ..plugin_utils.plan.plan import PARTS

PACKED_RECORD = Key[str]("record")


class ActionModule(Action):
    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        request = {**discovery_request(PARTS, {}, {}, inspect=True), "subsets": ["all"], **options["request"]}
        result = self.call("_capture", {**options, "request": request}, task_vars)
        if "record" in result:
            store = Store()
            store.put(PACKED_RECORD, plain(result.pop("record")))
            result["directory"] = str(store.directory)
        return result
