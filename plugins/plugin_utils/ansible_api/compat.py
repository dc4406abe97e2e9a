"""The only file that touches ansible-core's internals. When a new version breaks the collection, look here first."""

from __future__ import annotations

import contextlib
import shlex
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.handler import Handler
from ansible.plugins.action import ActionBase
from ansible.plugins.strategy import StrategyBase
from ansible.utils.display import Display

from ..options import plain

Result = dict[str, Any]

# With this in its result, a task is printed whole without -v.
PRINT_RESULT = {"_ansible_verbose_always": True}


class AnsibleAction(ActionBase):
    """ActionBase, with a public name for each private part that the collection uses."""

    def __init_subclass__(cls, connects: bool = True) -> None:
        cls._requires_connection = connects

    @property
    def task_arguments(self) -> dict[str, Any]:
        return dict(self._task.args)

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self._task.diff)

    @property
    def runs_once(self) -> bool:
        return bool(self._task.run_once)

    @property
    def task_id(self) -> str:
        return str(self._task._uuid)

    @property
    def task_tags(self) -> list[Any]:
        """With those of its blocks, its roles and its play."""
        return list(plain(self._task.tags))

    @property
    def task_may_repeat(self) -> bool:
        """A handler, or a task with retries, runs again under the same id."""
        task = self._task
        return bool(isinstance(task, Handler) or task.until or task.retries != task.fattributes["retries"].default)

    @property
    def play_patterns(self) -> list[str]:
        return list(plain(self._task.get_play().hosts))

    @property
    def play_has_serial(self) -> bool:
        return bool(self._task.get_play().serial)

    @property
    def play_strategy(self) -> str:
        return str(self._task.get_play().strategy)

    def variables_of(self, host: str) -> Mapping[str, Any]:
        """Not `hostvars`: that lacks role defaults and the play's variables, and would template the facts."""
        manager = self._task.get_variable_manager()
        variables: Mapping[str, Any] = manager.get_vars(
            play=self._task.get_play(), host=manager._inventory.get_host(host), task=self._task
        )
        return variables

    def template(self, value: Any, variables: Mapping[str, Any]) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(value)

    def find_file(self, path: str) -> str | None:
        """Where the module `copy` would find a relative path."""
        try:
            return str(plain(self._find_needle("files", path)))
        except AnsibleError:
            return None

    def login(self) -> dict[str, Any]:
        """The options from which a module learns the login user, also under become."""
        if not self._connection.become:
            return {"became": False, "login_user": None}
        return {"became": True, "login_user": plain(self._get_remote_user())}

    def set_module_environment(self, name: str, value: str) -> None:
        """Adds to the task's `environment`."""
        given = self._task.environment or []
        self._task.environment = [*(given if isinstance(given, list) else [given]), {name: value}]

    def run_module(self, name: str, arguments: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        result: Result = self._execute_module(name, arguments, task_vars=task_vars)
        return result

    @contextlib.contextmanager
    def without_logs(self) -> Iterator[None]:
        """Keeps a module's arguments out of the server's syslog, and its raw answer out of -vvv.

        The keyword no_log would also hide the task's own result.
        """
        task, connection = self._task, self._connection._play_context
        before = task.no_log, connection.no_log
        task.no_log = True
        # This also hides why a connection failed, so it is set only where SSH would print the answer.
        connection.no_log = connection.no_log or Display().verbosity >= 3
        try:
            yield
        finally:
            task.no_log, connection.no_log = before

    def _transfer_data(self, remote_path: Any, data: Any) -> Any:
        """Without pipelining, Ansible sends a module's arguments from a local file, which a killed run leaves."""
        if self._task.no_log and self._connection.has_pipelining:
            content = data if isinstance(data, bytes) else data.encode("utf-8", "surrogateescape")
            # A terminal, which ssh_args can force, would damage the data.
            command = f"test ! -t 0 && umask 077 && cat >{shlex.quote(remote_path)}"
            # After any failure, Ansible's own way works or gives its usual error.
            with contextlib.suppress(AnsibleError):
                if self._low_level_execute_command(command, sudoable=False, in_data=content)["rc"] == 0:
                    return remote_path
        return super()._transfer_data(remote_path, data)

    def run_shell(self, command: str) -> Result:
        result: Result = self._low_level_execute_command(command)
        return result

    def remote_tmp_directory(self) -> str:
        """The task's temporary directory on the server."""
        return str(plain(self._connection._shell.tmpdir or self._make_tmp_path()))

    def remove_remote_tmp_directory(self) -> None:
        self._remove_tmp_path(self._connection._shell.tmpdir)

    def send_file(self, local_path: str, name: str) -> str:
        """Copies a file into that directory, readable for the become user, and returns its path there."""
        directory = self.remote_tmp_directory()
        remote_path = str(plain(self._connection._shell.join_path(directory, name)))
        self._transfer_file(local_path, remote_path)
        self._fixup_perms2((directory, remote_path), execute=False)
        return remote_path

    def fetch_file(self, remote_path: str, local_path: str) -> None:
        self._connection.fetch_file(remote_path, local_path)


class Inventory:
    """Ansible's own matching of host patterns, on the hosts and groups given."""

    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._manager = InventoryManager(DataLoader(), parse=False)
        for group, hosts in groups.items():
            self._manager.add_group(group)
            for host in hosts:
                self._manager.add_host(host, group)

    def match(self, terms: Sequence[str]) -> list[str]:
        return [str(plain(host.name)) for host in self._manager.get_hosts(list(terms))]

    def set_limit(self, limit: str) -> None:
        self._manager.subset(limit)
        self._manager.clear_pattern_cache()


def split_pattern(pattern: str) -> list[str]:
    return list(split_host_pattern(pattern))


def failed_hosts() -> set[str]:
    """The hosts that have failed or were unreachable so far, so that the run already exits non-zero.

    No variable tells them from hosts that `meta: end_host` ended. A worker is a fork, so the strategy is on its stack.
    """
    for frame, _line in traceback.walk_stack(None):
        strategy, iterator = frame.f_locals.get("self"), frame.f_locals.get("iterator")
        if isinstance(strategy, StrategyBase) and iterator is not None:
            return set(plain([*iterator.get_failed_hosts(), *strategy._tqm._unreachable_hosts]))
    return set()


def local_tmp_directory() -> str:
    """Only this user can open it, and Ansible removes it when the run ends."""
    return str(constants.DEFAULT_LOCAL_TMP)


def command_line() -> Mapping[str, Any]:
    """The options of ansible-playbook, by their names inside Ansible."""
    options: Mapping[str, Any] = context.CLIARGS
    return options


def prints_every_result() -> bool:
    """With -v, and where the output is JSON, which other text would spoil."""
    return bool(Display().verbosity) or str(constants.DEFAULT_STDOUT_CALLBACK).endswith(("json", "jsonl"))


def is_syntax_check() -> bool:
    return bool(context.CLIARGS.get("syntax"))
