"""A model's directory as something to copy: its files, and how a whole copy takes its place."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Any, Mapping

from ..errors import AscendError
from ..host import Host, as_text, on_disk
from ..safe_paths import open_file
from .staging import STAGED, Staging, handle_path

# A sender keeps each file open, and most systems allow 4,096.
MOST_MODEL_FILES = 3000
_DEEPEST = 8


class ModelDirectory:
    def __init__(self, host: Host, thing: Mapping[str, Any]) -> None:
        self._host = host
        self._thing = thing
        self.path: str = thing["name"]
        parent, name = os.path.split(self.path)
        self.staging_path = os.path.join(parent, f".{name}.npuops-partial")

    def is_here(self) -> bool:
        """An empty directory does not count: Docker leaves one where a volume was missing."""
        try:
            return self._host.is_link(self.path) or bool(os.listdir(self._host.outside(self.path)))
        except FileNotFoundError:
            return False
        except OSError:
            return True

    def names(self) -> list[str]:
        """Of its files, without hidden ones: those are the records of Git and of download tools."""
        found, directories = [], [""]
        for directory in directories:
            for name in map(as_text, sorted(os.listdir(self._host.outside(f"{self.path}/{directory}")))):
                if name.startswith(".") or name == "__pycache__":
                    continue
                if os.path.isdir(self._host.outside(f"{self.path}/{directory}{name}")):
                    directories.append(f"{directory}{name}/")
                else:
                    found.append(directory + name)
            if len(found) + len(directories) > MOST_MODEL_FILES or directory.count("/") > _DEEPEST:
                limits = f"{MOST_MODEL_FILES:,} files or {_DEEPEST} levels"
                raise AscendError(f"{self.path} has more than the limit of {limits}. Name one model's directory.")
        return found

    def size(self) -> int:
        return sum(self.sizes().values())

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for name in self.names():
            with contextlib.ExitStack() as handles:
                sizes[name] = os.fstat(self._open(name, handles)).st_size
        return sizes

    def export(self, directory: str, handles: contextlib.ExitStack) -> None:
        """Fills `directory` with links to the open files. rsync follows only those, and so never a user's link."""
        for name in self.names():
            link = os.path.join(directory, on_disk(name))
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(handle_path(self._open(name, handles)), link)
        for parent, _directories, _names in os.walk(directory):
            original = self._host.outside(self.path + as_text(parent[len(directory) :]))
            os.chmod(parent, stat.S_IMODE(os.stat(original).st_mode) | 0o700)

    def install(self, staging: Staging, _handles: contextlib.ExitStack) -> None:
        """The files reach the disk before the name does, so that a power cut leaves no half copy under it."""
        for parent, _directories, names in os.walk(staging.files):
            for path in (parent, *(os.path.join(parent, name) for name in names)):
                handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    if os.geteuid() == 0:
                        os.fchown(handle, self._thing["uid"], self._thing["gid"])
                    os.fsync(handle)
                finally:
                    os.close(handle)
        # This replaces an empty directory, and nothing else.
        os.rename(STAGED, on_disk(os.path.basename(self.path)), src_dir_fd=staging.handle, dst_dir_fd=staging.parent)
        staging.remove()

    def _open(self, name: str, handles: contextlib.ExitStack) -> int:
        path = f"{self.path}/{name}"
        try:
            with open_file(self._host, path) as file:
                handle = os.dup(file.fileno())
        except OSError as error:
            raise AscendError(f"{path} cannot be read as a file: {error.strerror}. Repair or remove it.") from None
        handles.callback(os.close, handle)
        return handle
