"""Finds the spreadsheet of NPU addresses on the controller, and reads it once."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.errors import AscendError
from ..findings import join_names, short_repr, suggestion
from ..network.spreadsheet import ServerSheet, SheetNpu, read_addresses, read_start
from ..options import plain
from .compat import AnsibleAction, local_tmp_directory
from .store import Key, Store

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".et", ".ods")

# The NPUs by host, and the problem if the file is refused.
_Content = tuple[dict[str, dict[int, SheetNpu]], str]


def names_spreadsheet(value: Any) -> bool:
    """Whether a value of ascend_npu_addresses is the name of a file."""
    return isinstance(value, str) and value.strip().lower().endswith((".csv", *_WORKBOOKS))


class AddressSheets:
    """Gives each host its part of a spreadsheet. The first worker reads the file, for all tasks of the run."""

    def __init__(self, action: AnsibleAction) -> None:
        self._action = action
        self._contents: dict[str, _Content] = {}

    def of_host(self, name: str, variables: Mapping[str, Any]) -> ServerSheet:
        """`name` is the file as the user gave it, and `variables` are the host's."""
        name = os.path.expanduser(name.strip())
        if name.lower().endswith(_WORKBOOKS):
            return ServerSheet(name, problem=f'{name} is a workbook. Save it as "CSV UTF-8", and name that file.')
        directories = filter(None, (plain(variables.get("inventory_dir")), os.getcwd()))
        places = dict.fromkeys(os.path.normpath(os.path.join(directory, name)) for directory in directories)
        path = next(filter(os.path.isfile, places), None)
        if path is None:
            problem = f"There is no file {' or '.join(places)}. Correct ascend_npu_addresses."
            return ServerSheet(name, problem=problem)
        if path not in self._contents:
            hosts = variables["groups"]["all"]
            status = os.stat(path)
            key = Key[_Content](f"sheet {path} {status.st_mtime_ns} {status.st_size} {len(hosts)}")
            self._contents[path] = Store(local_tmp_directory()).once(key, lambda: self._read(path, plain(hosts)))
        by_host, problem = self._contents[path]
        return ServerSheet(path, by_host.get(plain(variables["inventory_hostname"]), {}), problem)

    def _read(self, path: str, hosts: list[str]) -> _Content:
        try:
            return read_addresses(read_start(path), _HostFinder(self._action, hosts).find), ""
        except OSError as failure:
            return {}, f"{path} cannot be read: {failure.strerror}. Correct its permissions."
        except AscendError as refusal:
            return {}, "\n".join(f"{path}: {line}" for line in str(refusal).splitlines())


class _HostFinder:
    """Finds the host that a row means: by its name, or else by ansible_host or ascend_host_ip."""

    def __init__(self, action: AnsibleAction, hosts: list[str]) -> None:
        self._action = action
        self._hosts = dict.fromkeys(hosts)
        self._suggestions: dict[str, str] = {}

    def find(self, cells: Sequence[str]) -> str:
        for cell in cells:
            if cell in self._hosts:
                return cell
            hosts = self._by_other_name.get(cell.lower(), ())
            if len(hosts) > 1:
                raise AscendError(f"{short_repr(cell)} may be any of {join_names(hosts)}. Use the inventory's name.")
            if hosts:
                return hosts[0]
        name = cells[0]
        if name not in self._suggestions:
            self._suggestions[name] = suggestion(name, self._hosts)
        fix = "Use its name or its ansible_host, or remove its rows."
        if not name.isascii():
            fix += ' A Chinese name needs a file saved as "CSV UTF-8".'
        raise AscendError(f"The inventory has no server {short_repr(name)}. {self._suggestions[name]}{fix}")

    @cached_property
    def _by_other_name(self) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        for host in self._hosts:
            variables = self._action.variables_of(host)
            names = {host.lower()}
            for variable in ("ansible_host", "ascend_host_ip"):
                with contextlib.suppress(AnsibleError, KeyError):
                    names.add(str(self._action.template(variables[variable], variables)).lower())
            for name in names:
                hosts.setdefault(name, []).append(host)
        return hosts
