"""The inventory's hosts: strict host patterns, and each host's own variables from inside one task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern

from ...module_utils.errors import AscendError
from ..findings import short_repr, suggestion
from ..options import MAX_DEPTH, Unevaluable, job_keys, plain


class HostPatterns:
    """Built from the variable `groups`, so that --limit and failures leave it whole."""

    def __init__(self, groups: Mapping[str, Sequence[str]], loader: Any) -> None:
        self._groups: dict[str, list[str]] = plain(groups)
        self._hosts = set(self._groups.get("all", ()))
        self._inventory = InventoryManager(loader, parse=False)
        for group, hosts in self._groups.items():
            self._inventory.add_group(group)
            for host in hosts:
                self._inventory.add_host(host, group)

    def match(self, terms: Sequence[str]) -> list[str]:
        """As Ansible matches a play's hosts."""
        try:
            return [str(plain(host.name)) for host in self._inventory.get_hosts(list(terms))]
        except (AnsibleError, IndexError) as failure:
            raise AscendError(f"{short_repr(','.join(terms))} is no usable host pattern: {failure}") from None

    def within_limit(self, terms: Sequence[str], limit: str) -> list[str]:
        self._inventory.subset(limit)
        self._inventory.clear_pattern_cache()
        try:
            return self.match(terms)
        finally:
            self._inventory.subset(None)

    def select(self, patterns: Sequence[str]) -> list[str]:
        terms = [term for one in patterns for term in ([one] if one in self._hosts else split_host_pattern(one))]
        repeated = [term for term, times in Counter(terms).items() if times > 1]
        if repeated:
            raise AscendError(f"{short_repr(repeated[0])} is listed twice. List it once.")
        if self._hosts.issuperset(terms):
            return terms
        for name in (term.lstrip("!&") for term in terms):
            if name not in self._hosts and name not in self._groups and not (name and self.match([name])):
                nearest = suggestion(name, [*sorted(self._hosts), *self._groups])
                raise AscendError(f"{short_repr(name)} matches no host or group. {nearest}Use the inventory's names.")
        return self.match(terms)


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
