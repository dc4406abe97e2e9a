"""Brings a list of files to their wanted state. One file's failure does not stop the others."""

from __future__ import annotations

import contextlib
import errno
import os
from dataclasses import dataclass
from typing import Any, Callable, Mapping

from . import accounts, managed_file, temporary_file
from .errors import OTHER_RUN, AscendError
from .file_names import as_text, on_disk
from .host import Host
from .packing import unpack
from .table_limits import path_problem

_FIXES: dict[int | None, str] = {
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Run with become, or choose another folder and owner."),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space there, and run again."),
    errno.EROFS: "Mount it writable, or choose another folder.",
}


@dataclass(frozen=True)
class Wanted:
    """A checksum of None removes the file, and with `own_folder` its folder too, if that is then empty.

    `replaces` is the checksum that the plan found, or "" if it found no file. Other content is then left alone.
    """

    path: str
    checksum: str | None = None
    owner: str | None = None
    group: str | None = None
    mode: str | None = None
    own_folder: bool = False
    for_hccl: bool = False
    replaces: str | None = None


@dataclass(frozen=True)
class Delivery:
    """`contents` holds packed content by checksum."""

    host: Host
    contents: Mapping[str, str]
    login_uid: Callable[[], int]
    check_mode: bool
    diff_mode: bool
    backup: bool = False

    def deliver(self, wanted: Wanted) -> dict[str, Any]:
        """`missing` in the result asks for a second call, with the content."""
        result: dict[str, Any] = {"path": wanted.path, "changed": False}
        try:
            return {**result, **self._deliver(wanted)}
        except AscendError as error:
            return {**result, "error": str(error)}
        except OSError as error:
            fix = _FIXES.get(error.errno, "Put that right, and run again.")
            return {**result, "error": f"{wanted.path} cannot be changed: {error.strerror}. {fix}"}

    def _deliver(self, wanted: Wanted) -> dict[str, Any]:
        if not os.path.isabs(wanted.path) or "\0" in wanted.path:
            raise AscendError(f"{wanted.path!r} is not an absolute path. Give the whole path.")
        folder, name = os.path.split(wanted.path)
        real_path = os.path.join(self.host.resolve(folder), name)
        problem = path_problem(real_path) if wanted.checksum and wanted.for_hccl else None
        if problem:
            raise AscendError(f"HCCL would not open {wanted.path}, which leads to {real_path}: {problem}.")
        change = managed_file.compare(os.path.join(self.host.outside(folder), on_disk(name)), self._state(wanted))
        if not change.needed:
            return {}
        found = change.before.checksum if change.before else ""
        if wanted.replaces is not None and found not in (wanted.replaces, wanted.checksum or ""):
            raise AscendError(f"{wanted.path} changed after it was read. {OTHER_RUN}")
        packed = self.contents.get(wanted.checksum or "")
        if change.rewrites and packed is None and not self.check_mode:
            return {"missing": True}
        content = unpack(packed) if packed is not None and change.rewrites else None
        result: dict[str, Any] = {"changed": True}
        if self.diff_mode:
            result["diff"] = managed_file.differences(change, wanted.path, content)
        if self.check_mode:
            managed_file.rehearse(change)
            return result
        lost = change.before and change.before.checksum and (change.rewrites or change.after is None)
        if self.backup and lost and not temporary_file.is_temporary(name):
            result["backup_file"] = os.path.join(folder, as_text(os.path.basename(managed_file.back_up(change))))
        managed_file.apply(change, content)
        if change.after is None and wanted.own_folder:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(change.path))
        return result

    def _state(self, wanted: Wanted) -> managed_file.State | None:
        if wanted.checksum is None:
            return None
        uid = self.login_uid() if wanted.owner is None else accounts.user_id(wanted.owner)
        return managed_file.State(wanted.checksum, uid, accounts.group_id(wanted.group, uid), int(wanted.mode or "", 8))
