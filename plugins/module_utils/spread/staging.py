"""The private directory in which a copy grows until it is whole. It outlives a failure, so that the next run resumes.

All work goes through handles: the directory above may be a user's, who can rename it at any time.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..errors import AscendError
from ..host import Host, on_disk
from ..packing import checksum, file_checksum
from ..safe_paths import check_links, open_directory

STAGED = "files"
_OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Staging:
    """It waits for the lock, which another server may hold on a shared file system. `handles` releases it."""

    def __init__(self, host: Host, path: str, handles: contextlib.ExitStack) -> None:
        directory, self._name = os.path.split(on_disk(path))
        check_links(host, os.path.dirname(path))
        self.parent = _make_parents(host.outside(directory), handles)
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._name, 0o700, dir_fd=self.parent)
        self.handle = _open_kept(self._name, self.parent, handles)
        found = os.fstat(self.handle)
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise AscendError(f"{path} is not private to uid {os.geteuid()}. Remove it. On NFS, allow no_root_squash.")
        self.files = f"{handle_path(self.handle)}/{STAGED}"
        self.lock = handles.enter_context(open(f"{handle_path(self.handle)}/lock", "ab"))  # noqa: SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX)

    def remove(self) -> None:
        shutil.rmtree(self.files, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink("lock", dir_fd=self.handle)
        # NFS keeps an open file under another name.
        self.lock.close()
        with contextlib.suppress(OSError):
            os.rmdir(self._name, dir_fd=self.parent)


def handle_path(handle: int) -> str:
    """A path to what this process has open. It works in other processes too, and no link can redirect it."""
    return f"/proc/{os.getpid()}/fd/{handle}"


def tree_size(directory: str) -> int:
    total = 0
    for path in _tree_files(directory):
        with contextlib.suppress(OSError):
            total += os.stat(path).st_size
    return total


def tree_checksum(directory: str) -> str:
    """Of every file's name and all of its content."""
    paths = sorted(_tree_files(directory), key=os.fsencode)
    with ThreadPoolExecutor(8) as readers:
        checksums = list(readers.map(file_checksum, paths))
    return checksum(b"\0".join(os.fsencode(one + path[len(directory) :]) for one, path in zip(checksums, paths)))


def room_at(host: Host, path: str) -> dict[str, Any]:
    """The free bytes of the file system that has the path, or would have it."""
    while not os.path.isdir(host.outside(path)):
        path = os.path.dirname(path)
    found = os.statvfs(host.outside(path))
    return {"path": path, "device": os.stat(host.outside(path)).st_dev, "free": found.f_bavail * found.f_frsize}


def _tree_files(directory: str) -> list[str]:
    return [os.path.join(parent, name) for parent, _directories, names in os.walk(directory) for name in names]


def _open_kept(name: str, parent: int, handles: contextlib.ExitStack) -> int:
    handle = os.open(name, _OPEN_DIRECTORY, dir_fd=parent)
    handles.callback(os.close, handle)
    return handle


def _make_parents(path: str, handles: contextlib.ExitStack) -> int:
    """A new directory gets the owner of the one above it, so that a user's home does not gain directories of root's."""
    with contextlib.suppress(FileNotFoundError):
        return handles.enter_context(open_directory(path))
    directory, name = os.path.split(path)
    parent = _make_parents(directory, handles)
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=parent)
    handle = _open_kept(name, parent, handles)
    if os.geteuid() == 0 and not os.listdir(handle):
        above = os.fstat(parent)
        os.fchown(handle, above.st_uid, above.st_gid)
    return handle
