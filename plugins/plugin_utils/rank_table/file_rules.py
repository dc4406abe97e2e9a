"""What the frameworks demand of the file that holds a table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils.table_limits import MIB
from ..findings import ERROR, WARNING, Finding, error

MINDIE_MODE = 0o640
_MINDIE_MAX_BYTES = 10 * MIB


@dataclass(frozen=True)
class TableFile:
    """`owner_uid` is the uid that should own it, if the user named one."""

    path: str
    is_link: bool
    size: int
    mode: int
    uid: int
    owner_uid: int | None


def check_file(file: TableFile, framework: str | None) -> Iterator[Finding]:
    """A fault is an error for a framework that refuses the file, and a warning where none is named."""
    if file.is_link and framework != "mindspore":
        message = "The file is a symbolic link. torch_npu silently ignores such a table, and MindIE refuses it."
        yield Finding(ERROR if framework else WARNING, "symlink", message, "Replace it with a copy.", path="")
    severity = ERROR if framework == "mindie" else WARNING
    if file.mode & ~MINDIE_MODE and framework in (None, "mindie"):
        message = f"The mode is {file.mode:04o}, and MindIE refuses any bit beyond 0640."
        yield Finding(severity, "file-mode", message, "Run chmod 640 on it.", path="")
    if file.owner_uid is not None and file.uid != file.owner_uid:
        message = f"The file belongs to uid {file.uid}, not {file.owner_uid}. MindIE reads only a table of its own."
        yield Finding(severity, "file-owner", message, f"Run chown {file.owner_uid} on it.", path="")
    if framework == "mindie":
        yield from check_mindie_path(file.path)
        if file.size > _MINDIE_MAX_BYTES:
            yield error("too-large", "MindIE reads at most 10 MiB.", "Remove white space and unused keys.", path="")


def check_mindie_path(path: str) -> Iterator[Finding]:
    if not re.fullmatch(r"[A-Za-z0-9_./-]+", path):
        message = f"MindIE's model library refuses the path {path}."
        yield Finding(WARNING, "mindie-path", message, "Have it read from a path of letters, digits and _./- only.")
