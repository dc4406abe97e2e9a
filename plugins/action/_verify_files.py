"""Reads back, once every server has been written, that this one holds the planned files.

Of two runs that write a job at once, at least one then sees the other's files, with no lock to go stale.
"""

from __future__ import annotations

import shlex
from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.ansible_api.action import PLAN_ARGUMENT, Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.ansible_api.stored_plan import ExpectedFiles, StoredPlan


class ActionModule(Action):
    ARGUMENTS = PLAN_ARGUMENT

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        expected = StoredPlan(options["plan"]).expected_of(task_vars["inventory_hostname"], Play(self, task_vars))
        if not expected or self.check_mode:
            return {"changed": False, "differing": []}
        # Not a module: starting one would cost as much again as writing the files did.
        answer = self.run_shell("; ".join(["sha256sum /dev/null || exit", *map(_comparison, expected)]))
        if answer["rc"]:
            raise AscendError(f"sha256sum failed: {answer['stderr'] or answer['stdout']}")
        same = answer["stdout"].split()
        return {"changed": False, "differing": [one.job for one in expected if f"same:{one.job}" not in same]}


def _comparison(expected: ExpectedFiles) -> str:
    """A shell command that prints same:JOB if the job's files are the expected ones."""
    lines = shlex.join(f"{checksum}  {name}" for name, checksum in expected.checksums.items())
    directory = shlex.quote(expected.directory)
    word = shlex.quote(f"same:{expected.job}")
    return f"if (cd {directory} && printf '%s\\n' {lines} | sha256sum -c) >/dev/null 2>&1; then echo {word}; fi"
