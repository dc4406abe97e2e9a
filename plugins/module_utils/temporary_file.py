"""The temporary file behind each atomic write.

Its writer holds a lock on it. So a file without a lock was left by a killed writer, and can be removed.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from typing import BinaryIO, Iterator

_SUFFIX = ".npuops-tmp"


@contextlib.contextmanager
def beside(path: str) -> Iterator[tuple[BinaryIO, str]]:
    """An open file in the directory of `path`, and its name. It is removed unless it was renamed."""
    directory, name = os.path.split(path)
    _remove_abandoned(directory)
    while True:
        handle, temporary = tempfile.mkstemp(prefix=f".{name[:40]}.", suffix=_SUFFIX, dir=directory)
        try:
            with os.fdopen(handle, "wb") as file:
                # Some network file systems have no locks. There, no file counts as abandoned either.
                with contextlib.suppress(OSError):
                    fcntl.flock(handle, fcntl.LOCK_EX)
                # Another writer may have removed it before the lock was ours.
                if os.fstat(handle).st_nlink:
                    yield file, temporary
                    return
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)


def is_temporary(name: str) -> bool:
    return name.startswith(".") and name.endswith(_SUFFIX)


def abandoned(directory: str) -> Iterator[str]:
    """The temporary files that no writer holds. Each name is yielded while we hold its lock."""
    try:
        names = sorted(name for name in os.listdir(directory) if is_temporary(name))
    except OSError:
        return
    for name in names:
        with contextlib.suppress(OSError):
            handle = os.open(os.path.join(directory, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
                yield name
            finally:
                os.close(handle)


def _remove_abandoned(directory: str) -> None:
    for name in abandoned(directory):
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(directory, name))
