"""Reads a rank table's file, with the path, mode and owner that the frameworks check."""

from __future__ import annotations

import os
import stat
from typing import Any

from .accounts import user_id
from .errors import AscendError
from .host import Host, on_disk
from .packing import pack
from .safe_paths import open_file
from .table_limits import READ_MAX_BYTES, UNCHECKABLE, size_problem


def read_table_file(host: Host, path: str, owner: str | None) -> dict[str, Any]:
    """The packed content and the file's attributes. A file that is too large has `size_problem` and no content."""
    if not os.path.isabs(path) or "\0" in path:
        raise AscendError(f"{path!r} is not an absolute path. Give the table's whole path.")
    directory, name = os.path.split(path)
    try:
        found = os.stat(host.outside(path))
        if not stat.S_ISREG(found.st_mode):
            raise AscendError(f"{path} is a directory or a device. Give the path of the table's file.")
        data = b""
        problem = None
        if found.st_size > READ_MAX_BYTES:
            problem = UNCHECKABLE
        else:
            with open_file(host, path) as file:
                data = file.read(READ_MAX_BYTES + 1)
    except OSError as error:
        fix = "Run with become." if isinstance(error, PermissionError) else "Check the path, and remote_src."
        raise AscendError(f"{path} cannot be read: {error.strerror}. {fix}") from None
    problem = problem or size_problem(data)
    return {
        "content": None if problem else pack(data),
        "size_problem": problem,
        "real_path": host.resolve(path),
        "is_link": os.path.islink(os.path.join(host.outside(directory), on_disk(name))),
        "size": found.st_size,
        "mode": stat.S_IMODE(found.st_mode),
        "uid": found.st_uid,
        "owner_uid": None if owner is None else user_id(owner),
    }
