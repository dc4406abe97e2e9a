"""Reads how much room is left on the file systems that hold some directories."""

from __future__ import annotations

import os
import threading
import time
from typing import Any, Sequence

from .host import Host, as_text

_TIMEOUT_S = 5


def read_disks(host: Host, paths: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For each path, its file system's `mount` and room, or an `error`. A missing one counts where it would be made."""
    found = {path: {"error": f"it did not answer in {_TIMEOUT_S} s"} for path in paths}

    def read(path: str) -> None:
        try:
            found[path] = _read_disk(host, path)
        except (OSError, ValueError) as error:
            found[path] = {"error": getattr(error, "strerror", None) or str(error)}

    # A network file system whose server is gone never answers, and only a daemon thread can be left behind.
    threads = [threading.Thread(target=read, args=(path,), daemon=True) for path in found]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _TIMEOUT_S
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(found)


def _read_disk(host: Host, path: str) -> dict[str, Any]:
    root, mount = host.outside("/"), os.path.realpath(host.outside(path))
    while not os.path.exists(mount):
        mount = os.path.dirname(mount)
    room = os.statvfs(mount)
    while mount != root and not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    return {
        "mount": as_text(os.path.normpath(f"/{os.path.relpath(mount, root)}")).encode("utf-8", "replace").decode(),
        "is_read_only": bool(room.f_flag & os.ST_RDONLY),
        # Without what is reserved for root, which a job's owner cannot use.
        "bytes": [room.f_bavail * room.f_frsize, room.f_blocks * room.f_frsize],
        "inodes": [room.f_favail, room.f_files],
    }
