"""Fetches a table's file, from the controller or from a server."""

from __future__ import annotations

import os
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.errors import AscendError
from ...module_utils.host import Host
from ...module_utils.packing import unpack
from ...module_utils.table_file import read_table_file
from ..plain import plain
from ..rank_table import text
from ..rank_table.file_rules import TableFile
from .action import Action
from .cluster import failure_of


def fetch_table(
    action: Action, task_vars: dict[str, Any], path: str, remote: bool, root: str, owner: str | None = None
) -> tuple[text.Document, TableFile, str]:
    """Also returns the path after links, which is the one whose name HCCL checks."""
    if remote:
        found = action.call("_read_table", {"path": path, "root": root, "owner": owner}, task_vars)
        if found.get("failed"):
            raise AscendError(f"{failure_of(found)}.")
        found = plain(found)
    else:
        path = _on_controller(action, path)
        found = read_table_file(Host(), path, owner)
    file = TableFile(path, found["is_link"], found["size"], found["mode"], found["uid"], found["owner_uid"])
    return document_of(found), file, found["real_path"]


def document_of(found: dict[str, Any]) -> text.Document:
    problem = found["size_problem"]
    return text.Document(None, None, (text.too_large(problem),)) if problem else text.read(unpack(found["content"]))


def _on_controller(action: Action, path: str) -> str:
    """Where `copy` would look, and then under the directory that the command was started in."""
    path = os.path.expanduser(path)
    if not os.path.isabs(path):
        try:
            return str(plain(action._find_needle("files", path)))
        except AnsibleError:
            pass
    return os.path.abspath(path)
