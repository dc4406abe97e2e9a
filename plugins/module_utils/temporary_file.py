"""The temporary file behind each atomic write.

Its writer holds a lock on it. So a file without a lock was left by a killed writer, and can be removed.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import BinaryIO, Iterator

from .safe_paths import READ_FLAGS

_SUFFIX = ".npuops-tmp"


@contextlib.contextmanager
def beside(directory: int, name: str) -> Iterator[tuple[BinaryIO, str]]:
    """An open file in an open directory, and its name there. It is removed unless it was renamed."""
    _remove_abandoned(directory)
    while True:
        # Not tempfile.mkstemp, which takes only a directory's path.
        temporary = f".{name[:40]}.{os.urandom(8).hex()}{_SUFFIX}"
        handle = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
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
                os.unlink(temporary, dir_fd=directory)


def is_temporary(name: str) -> bool:
    return name.startswith(".") and name.endswith(_SUFFIX)


def abandoned(directory: str, dir_fd: int | None = None) -> Iterator[str]:
    """The temporary files that no writer holds. Each name is yielded while we hold its lock."""
    with contextlib.suppress(OSError), _opened(directory, os.O_RDONLY | os.O_DIRECTORY, dir_fd) as listed:
        for name in sorted(filter(is_temporary, os.listdir(listed))):
            with contextlib.suppress(OSError), _opened(name, READ_FLAGS, listed) as handle:
                fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
                yield name


def _remove_abandoned(directory: int) -> None:
    for name in abandoned(".", directory):
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=directory)


@contextlib.contextmanager
def _opened(path: str, flags: int, dir_fd: int | None) -> Iterator[int]:
    handle = os.open(path, flags, dir_fd=dir_fd)
    try:
        yield handle
    finally:
        os.close(handle)
