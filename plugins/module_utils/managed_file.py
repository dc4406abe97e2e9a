"""Brings files to their desired state. Check mode and a real run share `compare`."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from dataclasses import dataclass
from typing import Any, Callable, Mapping

from . import accounts, temporary_file
from .errors import OTHER_RUN, AscendError
from .host import Host, as_text, on_disk
from .packing import file_checksum, unpack
from .table_limits import path_problem

_FIXES: dict[int | None, str] = {
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Run with become, or choose another directory and owner."),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space there, and run again."),
    errno.EROFS: "Mount it writable, or choose another directory.",
}


@dataclass(frozen=True)
class DesiredFile:
    """A checksum of None removes the file, and with `own_directory` its directory too, if that is then empty.

    `replaces` is the checksum that the plan found, or "" if it found no file. Other content is then left alone.
    """

    path: str
    checksum: str | None = None
    owner: str | None = None
    group: str | None = None
    mode: str | None = None
    own_directory: bool = False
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

    def deliver(self, desired: DesiredFile) -> dict[str, Any]:
        """`missing` in the result asks for a second call, with the content."""
        result: dict[str, Any] = {"path": desired.path, "changed": False}
        try:
            return {**result, **self._deliver(desired)}
        except AscendError as error:
            return {**result, "error": str(error)}
        except OSError as error:
            fix = _FIXES.get(error.errno, "Put that right, and run again.")
            return {**result, "error": f"{desired.path} cannot be changed: {error.strerror}. {fix}"}

    def _deliver(self, desired: DesiredFile) -> dict[str, Any]:
        if not os.path.isabs(desired.path) or "\0" in desired.path:
            raise AscendError(f"{desired.path!r} is not an absolute path. Give the whole path.")
        directory, name = os.path.split(desired.path)
        real_path = os.path.join(self.host.resolve(directory), name)
        problem = path_problem(real_path) if desired.checksum and desired.for_hccl else None
        if problem:
            raise AscendError(f"HCCL would not open {desired.path}, which leads to {real_path}: {problem}.")
        change = compare(os.path.join(self.host.outside(directory), on_disk(name)), self._state(desired))
        if not change.needed:
            return {}
        found = change.before.checksum if change.before else ""
        if desired.replaces is not None and found not in (desired.replaces, desired.checksum or ""):
            raise AscendError(f"{desired.path} changed after it was read. {OTHER_RUN}")
        packed = self.contents.get(desired.checksum or "")
        if change.rewrites and packed is None and not self.check_mode:
            return {"missing": True}
        content = unpack(packed) if packed is not None and change.rewrites else None
        result: dict[str, Any] = {"changed": True}
        if self.diff_mode:
            result["diff"] = differences(change, desired.path, content)
        if self.check_mode:
            rehearse(change)
            return result
        lost = change.before and change.before.checksum and (change.rewrites or change.after is None)
        if self.backup and lost and not temporary_file.is_temporary(name):
            result["backup_file"] = os.path.join(directory, as_text(os.path.basename(back_up(change))))
        apply(change, content)
        if change.after is None and desired.own_directory:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(change.path))
        return result

    def _state(self, desired: DesiredFile) -> State | None:
        if desired.checksum is None:
            return None
        uid = self.login_uid() if desired.owner is None else accounts.user_id(desired.owner)
        return State(desired.checksum, uid, accounts.group_id(desired.group, uid), int(desired.mode or "", 8))


# Ansible's own default limit for showing a difference.
DIFF_MAX_BYTES = 104448
_DIRECTORY_MODE = 0o755


@dataclass(frozen=True)
class State:
    """`checksum` is None for a symbolic link. A desired `gid` of None leaves the group to the system."""

    checksum: str | None
    uid: int
    gid: int | None
    mode: int


@dataclass(frozen=True)
class Change:
    """None stands for no file."""

    path: str
    before: State | None
    after: State | None

    @property
    def rewrites(self) -> bool:
        return self.after is not None and (self.before is None or self.before.checksum != self.after.checksum)

    @property
    def attributes(self) -> dict[str, tuple[int, int]]:
        """The old and new value of each attribute that differs."""
        if self.before is None or self.after is None or self.before.checksum is None:
            return {}
        pairs = {name: (getattr(self.before, name), getattr(self.after, name)) for name in ("uid", "gid", "mode")}
        return {name: pair for name, pair in pairs.items() if pair[1] is not None and pair[0] != pair[1]}

    @property
    def needed(self) -> bool:
        return self.before is not None if self.after is None else self.rewrites or bool(self.attributes)


def compare(path: str, desired: State | None) -> Change:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return Change(path, None, desired)
    if not stat.S_ISREG(found.st_mode) and not stat.S_ISLNK(found.st_mode):
        raise AscendError(f"{path} is a directory or a device, not a file. Move it away.")
    checksum = file_checksum(path) if stat.S_ISREG(found.st_mode) else None
    return Change(path, State(checksum, found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)), desired)


def rehearse(change: Change) -> None:
    """Raise the commonest errors that `apply` would, so that check mode does not promise what a run cannot do."""
    directory = os.path.dirname([*_missing_directories(os.path.dirname(change.path)), change.path][0])
    gives_away = change.after is not None and os.geteuid() not in (0, change.after.uid)
    if gives_away or ((change.rewrites or change.after is None) and not os.access(directory, os.W_OK)):
        code = errno.EROFS if os.statvfs(directory).f_flag & os.ST_RDONLY else errno.EACCES
        raise OSError(code, os.strerror(code))


def apply(change: Change, content: bytes | None) -> None:
    """`content` is needed only if the change rewrites the file."""
    if change.after is None:
        # Another writer's sweep may have been quicker.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(change.path)
    elif content is not None and change.rewrites:
        _replace(change.path, content, change.after)
    else:
        handle = os.open(change.path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            _set_attributes(handle, change.after)
        finally:
            os.close(handle)


def back_up(change: Change) -> str:
    """Copy the old file, under the name that Ansible's modules would give the copy."""
    # Not AnsibleModule.backup_local: on a full disk that leaves half a copy, and raises a bare Exception.
    path = f"{change.path}.{os.getpid()}.{time.strftime('%Y-%m-%d@%H:%M:%S~')}"
    old = change.before
    if old is not None:
        kept = old if os.geteuid() == 0 else State(old.checksum, os.geteuid(), None, old.mode)
        with open(change.path, "rb") as file:
            _replace(path, file.read(), kept)
    return path


def _replace(path: str, content: bytes, desired: State) -> None:
    # Not AnsibleModule.atomic_move: the owner and mode must be right before a reader can see the file,
    # and a link must be replaced, not followed.
    _make_directory(os.path.dirname(path))
    with temporary_file.beside(path) as (file, temporary):
        file.write(content)
        file.flush()
        _set_attributes(file.fileno(), desired)
        os.fsync(file.fileno())
        os.replace(temporary, path)


def _set_attributes(handle: int, desired: State) -> None:
    os.fchown(handle, desired.uid, -1 if desired.gid is None else desired.gid)
    os.fchmod(handle, desired.mode)


def _make_directory(directory: str) -> None:
    """Whatever the umask, the file's owner must be able to reach it."""
    for missing in _missing_directories(directory):
        # Not chmod afterwards: a run that is killed between the two would leave the directory closed for good.
        umask = os.umask(0)
        try:
            with contextlib.suppress(FileExistsError):
                os.mkdir(missing, _DIRECTORY_MODE)
        finally:
            os.umask(umask)


def _missing_directories(directory: str) -> list[str]:
    """From the top down."""
    if os.path.isdir(directory):
        return []
    if os.path.islink(directory):
        raise AscendError(
            f"{directory} is a link to {os.readlink(directory)}, which is no directory. Mount that, or remove it."
        )
    return [*_missing_directories(os.path.dirname(directory)), directory]


def differences(change: Change, shown_path: str, content: bytes | None) -> list[dict[str, Any]]:
    """Entries for Ansible's diff mode, to be taken before `apply`. `content` is None if it is too large to show."""
    entries: list[dict[str, Any]] = []
    headers = {"before_header": shown_path, "after_header": shown_path}
    if change.rewrites or change.after is None:
        before = _text_before(change)
        if before is None or (change.after and (content is None or len(content) > DIFF_MAX_BYTES)):
            old, new = (f"sha256 {state.checksum}\n" if state else "" for state in (change.before, change.after))
            entries.append(dict(headers, before=old, after=new))
        else:
            entries.append(dict(headers, before=before, after=(content or b"").decode("utf-8")))
    if change.attributes:
        shown = {key: [f"{n:04o}" if key == "mode" else n for n in pair] for key, pair in change.attributes.items()}
        old_values, new_values = ({key: pair[side] for key, pair in shown.items()} for side in (0, 1))
        entries.append(dict(headers, before=old_values, after=new_values))
    return entries


def _text_before(change: Change) -> str | None:
    if change.before is None:
        return ""
    if change.before.checksum is None:
        return f"link to {os.readlink(change.path)}\n"
    with open(change.path, "rb") as file:
        data = file.read(DIFF_MAX_BYTES + 1)
    return data.decode("utf-8", "replace") if len(data) <= DIFF_MAX_BYTES else None
