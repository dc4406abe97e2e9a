"""The environment that ansible-playbook gets. Whatever the user has set stays.

Importing Ansible's own reader of ansible.cfg takes 0.2 s, so this follows its rules for the few keys that matter here.
Options and inventory variables need no care: Ansible ranks them above the environment.
"""

from __future__ import annotations

import configparser
import os
import stat
from typing import NamedTuple

from . import collection


class Setting(NamedTuple):
    """Where a user can set it: environment variables, and keys of ansible.cfg as `section.key`. The first one wins."""

    variables: tuple[str, ...]
    keys: tuple[str, ...]


DEFAULTS = {
    Setting(("ANSIBLE_STDOUT_CALLBACK",), ("defaults.stdout_callback",)): "npuops.ascend.summary",
    Setting(("ANSIBLE_FORKS",), ("defaults.forks",)): "50",
    Setting(
        ("ANSIBLE_PIPELINING", "ANSIBLE_SSH_PIPELINING"),
        ("ssh_connection.pipelining", "connection.pipelining", "defaults.pipelining"),
    ): "true",
    Setting(("ANSIBLE_SSH_ARGS",), ("ssh_connection.ssh_args",)): "-C -o ControlMaster=auto -o ControlPersist=30m",
    Setting(("ANSIBLE_PYTHON_INTERPRETER",), ("defaults.interpreter_python",)): "auto_silent",
    # With cryptography 51, ansible-core 2.19 prints this on every start, whichever keys are in use.
    Setting(("PYTHONWARNINGS",), ()): "ignore:DSA is deprecated",
}
_HOME = Setting(("ANSIBLE_HOME",), ("defaults.home",))
# Older versions of ansible-core also take the plural.
_COLLECTIONS = Setting(
    ("ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_COLLECTIONS_PATHS"),
    ("defaults.collections_path", "defaults.collections_paths"),
)


class UserSettings:
    def __init__(self) -> None:
        self._file = _find_config_file()
        self._parser = configparser.RawConfigParser(inline_comment_prefixes=(";",))
        try:
            self._parser.read(self._file or (), encoding="utf-8")
        except (configparser.Error, UnicodeError):
            # ansible-playbook refuses this file too, and says why.
            self._parser = configparser.RawConfigParser()

    def get(self, setting: Setting) -> str | None:
        for variable in setting.variables:
            if variable in os.environ:
                return os.environ[variable]
        for name in setting.keys:
            section, key = name.split(".")
            if self._parser.has_option(section, key):
                return self._parser.get(section, key)
        return None

    def paths(self, setting: Setting) -> list[str]:
        """As absolute paths. A relative one in ansible.cfg starts at that file's directory."""
        value = self.get(setting)
        if value is None:
            return []
        is_from_file = os.environ.keys().isdisjoint(setting.variables)
        start = os.path.dirname(self._file) if is_from_file and self._file else ""
        return [_absolute(path, start) for path in value.split(os.pathsep)]


def added_variables() -> dict[str, str]:
    user = UserSettings()
    added = {setting.variables[0]: value for setting, value in DEFAULTS.items() if user.get(setting) is None}
    home = (user.paths(_HOME) or [_absolute("~/.ansible")])[0]
    others = user.paths(_COLLECTIONS) or [f"{home}/collections", "/usr/share/ansible/collections"]
    added["ANSIBLE_COLLECTIONS_PATH"] = os.pathsep.join([collection.search_path(home), *others])
    # The summary words its `next:` line with this.
    added["NPUOPS_COMMAND"] = "npuops"
    return added


def _find_config_file() -> str | None:
    candidates = []
    if "ANSIBLE_CONFIG" in os.environ:
        named = _absolute(os.environ["ANSIBLE_CONFIG"])
        candidates.append(os.path.join(named, "ansible.cfg") if os.path.isdir(named) else named)
    # Ansible ignores the file in a directory that everyone can write to.
    if os.path.exists("ansible.cfg") and not os.stat(".").st_mode & stat.S_IWOTH:
        candidates.append(_absolute("ansible.cfg"))
    candidates += [_absolute("~/.ansible.cfg"), "/etc/ansible/ansible.cfg"]
    return next((path for path in candidates if os.access(path, os.R_OK)), None)


def _absolute(path: str, start: str = "") -> str:
    if "{{CWD}}" in path:
        path = path.replace("{{CWD}}", os.getcwd())
    return os.path.abspath(os.path.join(start, os.path.expanduser(os.path.expandvars(path))))
