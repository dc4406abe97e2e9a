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

# The job's owner may have put a link or a named pipe in a file's place.
_READ = "dd iflag=nofollow,nonblock bs=1M if="


class ActionModule(Action):
    ARGUMENTS = PLAN_ARGUMENT

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        expected = StoredPlan(options["plan"]).expected_of(task_vars["inventory_hostname"], Play(self, task_vars))
        if not expected or self.check_mode:
            return {"changed": False, "differing": []}
        # Not a module: starting one would cost as much again as writing the files did.
        answer = self.run_shell(
            "; ".join([f"{_READ}/dev/null && sha256sum /dev/null || exit", *map(_comparison, expected)])
        )
        if answer["rc"]:
            raise AscendError(f"dd or sha256sum failed: {answer['stderr'] or answer['stdout']}")
        same = answer["stdout"].split()
        return {"changed": False, "differing": [one.job for one in expected if f"same:{one.job}" not in same]}


def _comparison(expected: ExpectedFiles) -> str:
    """A shell command that prints same:JOB if the job's files are the expected ones."""
    # Discovery gave the real path, so a link in it is new.
    directory = shlex.quote(expected.directory)
    tests = [f'cd -P {directory} && [ "$PWD" = {directory} ]']
    for name, checksum in expected.checksums.items():
        tests.append(f'[ "$({_READ}{shlex.quote(name)} | sha256sum)" = "{checksum}  -" ]')
    word = shlex.quote(f"same:{expected.job}")
    return f"if ({' && '.join(tests)}) >/dev/null 2>&1; then echo {word}; fi"
