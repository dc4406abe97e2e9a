"""Reads each host's own variables from inside one task, which by itself sees only one host's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.errors import AscendError
from ..jobs.settings import Unevaluable, job_keys
from ..plain import MAX_DEPTH, plain

_OTHER_SETTINGS = (
    "jobs only_jobs host_ip container_ip config_dir cpu_ratio cpus_per_npu reserved_cpus borrow_cpus "
    "network npu_addresses host_tuning exports"
).split()


class HostVariables:
    """Not `hostvars`: that lacks role defaults and the play's variables, and would template the facts."""

    def __init__(self, task: Any, templar: Any) -> None:
        self._task = task
        self._templar = templar
        self._manager = task.get_variable_manager()
        keys = [key for key in job_keys() if key not in ("hosts", "state")]
        self._names = [f"ascend_{key}" for key in (*keys, *_OTHER_SETTINGS)]
        self._constants: dict[int, tuple[Any, Any]] = {}

    def raw(self, name: str) -> Mapping[str, Any]:
        host = self._manager._inventory.get_host(name)
        variables: Mapping[str, Any] = self._manager.get_vars(play=self._task.get_play(), host=host, task=self._task)
        return variables

    def settings(self, raw: Mapping[str, Any], names: Sequence[str] = ()) -> dict[str, Any]:
        return {name: self._evaluate(raw[name], raw) for name in names or self._names if name in raw}

    def _evaluate(self, value: Any, raw: Mapping[str, Any]) -> Any:
        # A group's variable is one object for all of its hosts, so a long list of jobs is copied once.
        if id(value) in self._constants:
            return self._constants[id(value)][1]
        try:
            if not _is_constant(value, 0):
                return plain(self._templar.copy_with_new_env(available_variables=raw).template(value))
            self._constants[id(value)] = (value, plain(value))
            return self._constants[id(value)][1]
        except (AnsibleError, AscendError, RecursionError) as failure:
            return Unevaluable(" ".join(str(failure).split())[:300].rstrip("."))


def _is_constant(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return not any(mark in value for mark in ("{{", "{%", "{#"))
    if isinstance(value, (dict, list, tuple)) and depth <= MAX_DEPTH:
        return all(_is_constant(item, depth + 1) for item in (value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, float))
