"""Ansible's host patterns, made strict: a term that matches nothing is an error, not a warning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern

from ...module_utils.errors import AscendError
from ..findings import shown, suggestion
from ..plain import plain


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
            raise AscendError(f"{shown(','.join(terms))} is no usable host pattern: {failure}") from None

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
            raise AscendError(f"{shown(repeated[0])} is listed twice. List it once.")
        if self._hosts.issuperset(terms):
            return terms
        for name in (term.lstrip("!&") for term in terms):
            if name not in self._hosts and name not in self._groups and not (name and self.match([name])):
                nearest = suggestion(name, [*sorted(self._hosts), *self._groups])
                raise AscendError(f"{shown(name)} matches no host or group. {nearest}Use the inventory's names.")
        return self.match(terms)
