"""The copy of the collection that came with this command."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from . import UsageError

_INSTALLED = "ansible_collections/npuops/ascend"
# site-packages, or a checkout.
_PARENT = Path(__file__).resolve().parents[1]
DIRECTORY = _PARENT / _INSTALLED if (_PARENT / _INSTALLED).is_dir() else _PARENT


def version() -> str:
    return _first_value(DIRECTORY / "galaxy.yml", "version")


def commands() -> list[str]:
    """The names of the public playbooks."""
    return sorted(path.stem for path in DIRECTORY.glob("playbooks/[a-z]*.yml"))


def purpose(command: str) -> str:
    """The name of the playbook's first play."""
    return _first_value(DIRECTORY / f"playbooks/{command}.yml", "- name")


def search_path(ansible_home: str) -> str:
    """A directory in which Ansible finds this copy and no other collection, so that it can go before the user's.

    A checkout is no such directory, nor is a site-packages that also holds the package `ansible`. Those get a link.
    """
    if list(_PARENT.glob("ansible_collections/*/*")) == [DIRECTORY]:
        return str(_PARENT)
    root = Path(ansible_home, "npuops", hashlib.sha256(os.fsencode(DIRECTORY)).hexdigest()[:16])
    link = root / _INSTALLED
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(DIRECTORY)
    except OSError as problem:
        if link.resolve() != DIRECTORY.resolve():
            fix = "Remove what is in its place, or set ANSIBLE_HOME to a directory that you can write to."
            raise UsageError(f"Cannot create the link {link}: {problem.strerror}. {fix}") from problem
    return str(root)


def _first_value(path: Path, key: str) -> str:
    """Importing a YAML parser would take longer than all the rest of the command."""
    found = re.search(rf"(?m)^{key}: *(.*)", path.read_text(encoding="utf-8"))
    return found[1].strip("\"' ") if found else ""
