"""Lets the module npu_facts take its subsets as people type them into a variable."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action.normal import ActionModule as RunModule

from ..module_utils.lists import words


class ActionModule(RunModule):
    """A module checks `choices` before its own code runs, so the spelling must be corrected on the controller."""

    # The module checks the options.
    ARGUMENTS = None

    def run(self, tmp: Any = None, task_vars: Any = None) -> Any:
        given = self._task.args.get("subsets") or None
        self._task.args["subsets"] = [word.lower() for word in words(given)] or ["all"]
        return super().run(tmp, task_vars)
