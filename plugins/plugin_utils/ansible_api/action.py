"""What the collection's action plugins share."""

from __future__ import annotations

import re
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils.errors import AscendError
from ..findings import RefusedError
from ..options import plain

Result = dict[str, Any]

PLANNED_TOOL_ARGUMENTS: dict[str, dict[str, Any]] = {
    "plan": {"type": "str", "required": True},
    "root": {"type": "path", "default": "/"},
    "timeout": {"type": "float", "default": 30},
}


class Action(ActionBase):
    """Checks the options against ARGUMENTS, calls `perform`, and turns a refusal into a failed task."""

    # None leaves the checking to the module of the same name.
    ARGUMENTS: dict[str, dict[str, Any]] | None = None
    CONSTRAINTS: dict[str, Any] = {}

    def run(self, tmp: Any = None, task_vars: Any = None) -> Result:
        result: Result = super().run(tmp, task_vars)
        options = self._task.args
        if self.ARGUMENTS is not None:
            options = self.validate_argument_spec(self.ARGUMENTS, **self.CONSTRAINTS)[1]
        try:
            return {**result, **self.perform({key: plain(value) for key, value in options.items()}, task_vars)}
        except RefusedError as refusal:
            return {"failed": True, "msg": str(refusal), "findings": [one.as_dict() for one in refusal.findings]}
        except AscendError as refusal:
            return {"failed": True, "msg": str(refusal)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        raise NotImplementedError

    def call(self, module: str, arguments: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        """Run one of our modules on the server."""
        result: Result = self._execute_module(f"npuops.ascend.{module}", arguments, task_vars=task_vars)
        result.pop("invocation", None)
        return _without_wrappers_traceback(result)

    def login(self) -> dict[str, Any]:
        """The options by which the module _files tells the login user."""
        became = bool(self._connection.become)
        user = self._get_remote_user() if became else None
        return {"became": became, "login_user": plain(user)}


def _without_wrappers_traceback(result: Result) -> Result:
    """On a full or read-only disk, Ansible's wrapper dies before our module starts. The cause is its last line."""
    said = f"{result.get('module_stdout', '')}{result.get('module_stderr', '')}"
    cause = re.search(r"(?m)^\w+Error: \[Errno \d+\] ([^\r\n]+)", said)
    if not cause or "_ansiballz_main" not in said or "ansible_collections" in said:
        return result
    message = f"Ansible cannot unpack a module on the server: {cause[1]}. Make its /tmp writable, with some free space."
    return {"failed": True, "msg": message}
