"""The base of the collection's action plugins."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ansible.utils.display import Display

from ...module_utils.errors import AscendError
from ...module_utils.host import PARALLEL_QUERIES
from ..findings import RefusedError
from ..options import is_unset, plain, read_with_schema
from .compat import PRINT_RESULT, AnsibleAction, prints_every_result
from .summary import Outcome, is_after_failed_start, playbook_of

Result = dict[str, Any]
Arguments = dict[str, dict[str, Any]]

PLAN_ARGUMENT: Arguments = {"plan": {"type": "str", "required": True}}
TOOL_ARGUMENTS: Arguments = {"root": {"type": "path", "default": "/"}, "timeout": {"type": "float", "default": 30}}


class Action(AnsibleAction):
    """Checks the options against ARGUMENTS, calls `perform`, and turns a refusal into a failed task.

    An action that stays on the controller is declared as `class ActionModule(Action, connects=False)`.
    """

    # None leaves the checking to the module of the same name.
    ARGUMENTS: Arguments | None = None
    CONSTRAINTS: dict[str, Any] = {}
    # True for an action that follows the one which publishes the run's result.
    FOLLOWS_REPORT = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> Result:
        result = self._run(tmp, task_vars)
        playbook = playbook_of(task_vars)
        if not playbook or is_after_failed_start(task_vars) or result.get("unreachable"):
            return result
        unfinished = Outcome(playbook, self.check_mode, finished=False)
        if result.get("failed") and self.runs_once:
            return {"summary": unfinished.closing_lines(task_vars), **PRINT_RESULT, **result}
        if result.get("failed"):
            return result
        if not self.FOLLOWS_REPORT:
            # Ansible drops the stats of a task that fails, so this stands until the report replaces it.
            result = {**unfinished.as_stats(), **result}
        return _print_without_stats(result)

    def _run(self, tmp: Any, task_vars: Any) -> Result:
        result: Result = super().run(tmp, task_vars)
        options = self.task_arguments
        if self.ARGUMENTS is not None:
            options = self.validate_argument_spec(self.ARGUMENTS, **self.CONSTRAINTS)[1]
        try:
            return {**result, **self.perform({key: plain(value) for key, value in options.items()}, task_vars)}
        except RefusedError as refusal:
            return {"failed": True, "msg": str(refusal), "findings": [one.as_dict() for one in refusal.findings]}
        except AscendError as refusal:
            return {"failed": True, "msg": str(refusal)}
        except MemoryError:
            return {"failed": True, "msg": "The controller ran out of memory. Give it more, or use fewer forks."}
        finally:
            self.remove_remote_tmp_directory()

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        raise NotImplementedError

    def call(
        self, module: str, arguments: dict[str, Any], task_vars: dict[str, Any], has_secrets: bool = False
    ) -> Result:
        """Runs one of our modules on the server. `has_secrets` means that its arguments or its answer may hold some."""
        parallel = plain(self.template(task_vars.get("ascend_parallel_queries"), task_vars))
        # Loading jsonschema in every worker would cost a fifth of the call.
        is_default = parallel is True or is_unset(parallel)
        if not is_default and not read_with_schema(parallel, "variables", "switch", "ascend_parallel_queries"):
            self.set_module_environment(PARALLEL_QUERIES, "false")
        with self.without_logs() if has_secrets else contextlib.nullcontext():
            result = self.run_module(f"npuops.ascend.{module}", arguments, task_vars)
        result.pop("invocation", None)
        return _without_wrappers_traceback(result)


def _print_without_stats(result: Result) -> Result:
    """Ansible would print the whole result, and nothing of it under display_ok_hosts=false."""
    if PRINT_RESULT.keys().isdisjoint(result) or prints_every_result():
        return result
    shown = {key: result[key] for key in ("errors", "summary") if key in result}
    Display().display(json.dumps(shown, indent=4, ensure_ascii=False))
    return {key: value for key, value in result.items() if key not in PRINT_RESULT}


def full_diff(diff: list[dict[str, Any]], task_vars: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Only with -v. Without it, the summary says each change once, in words."""
    return diff if task_vars.get("ansible_verbosity") else []


def failure_of(result: Mapping[str, Any]) -> str:
    """The cause in a failed task's result, on one line."""
    text = f"{result.get('msg') or ''} {result.get('module_stderr') or ''}"
    return " ".join(text.split())[:400].removeprefix("Task failed: ").rstrip(".") or "no reason was given"


def _without_wrappers_traceback(result: Result) -> Result:
    """On a full or read-only disk, Ansible's wrapper dies before our module starts. The cause is its last line."""
    output = f"{result.get('module_stdout', '')}{result.get('module_stderr', '')}"
    cause = re.search(r"(?m)^\w+Error: \[Errno \d+\] ([^\r\n]+)", output)
    if not cause or "_ansiballz_main" not in output or "ansible_collections" in output:
        return result
    message = f"Ansible cannot unpack a module on the server: {cause[1]}. Make its /tmp writable, with some free space."
    return {"failed": True, "msg": message}
