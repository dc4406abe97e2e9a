"""Directories for Huawei's scripts to work in. All paths here are this process's, with the root prefix."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import re
import shutil
import stat
import tempfile
from typing import Iterator

from ..errors import AscendError
from ..managed_file import State, compare, rehearse
from ..packing import checksum


@contextlib.contextmanager
def locked(directory: str) -> Iterator[None]:
    """Two runs at once would double a server's compiles, and lose each other's records.

    So whatever stand-in the lock's holder finds was left by a run that was killed.
    """
    os.makedirs(directory, exist_ok=True)
    handle = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AscendError(f"Another run is at work in {directory}. Wait for it to end, and run again.") from None
        _remove_stand_ins(directory)
        yield
    finally:
        os.close(handle)


def rehearse_lock(directory: str) -> None:
    """Raises what work in the directory would, so that check mode promises no install that cannot be made."""
    try:
        rehearse(compare(os.path.join(directory, ".never-written"), State("", os.geteuid(), None, 0o644)))
    except OSError as error:
        raise OSError(error.errno, error.strerror, directory) from None


@contextlib.contextmanager
def under_plain_name(directory: str) -> Iterator[str]:
    """Makes `directory` anew, and lends it under a name that needs no quotes: Huawei's scripts use none.

    A link would not do, since CMake follows it. So an awkward directory is filled elsewhere, and moved at the end.
    """
    remove(directory)
    os.makedirs(os.path.dirname(directory), exist_ok=True)
    if _is_plain(directory):
        os.mkdir(directory)
        yield os.path.realpath(directory)
        return
    # It is always a vendor's directory that holds `directory`, and the locked one that holds that.
    place, prefix = _stand_ins(os.path.dirname(os.path.dirname(directory)))
    stand_in = tempfile.mkdtemp(prefix=prefix, dir=place)
    try:
        yield stand_in
    finally:
        try:
            os.chmod(stand_in, 0o755)
            _open_directories(stand_in)
            shutil.move(stand_in, directory)
        finally:
            remove(stand_in)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        _open_directories(path)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def share(directory: str) -> None:
    """Lets every user read what its owner can, and nobody else write: jobs seldom run as whoever installed."""
    _open_directories(directory)
    for parent, _directories, names in os.walk(directory):
        for path in (parent, *(os.path.join(parent, name) for name in names)):
            mode = os.lstat(path).st_mode
            if not stat.S_ISLNK(mode):
                os.chmod(path, (0o555 if mode & stat.S_IXUSR else 0o444) | (mode & stat.S_IWUSR))


def _stand_ins(operator_dir: str) -> tuple[str, str]:
    """The directory that they lie in, and the start of their names."""
    usual, owner = tempfile.gettempdir(), checksum(os.fsencode(os.path.realpath(operator_dir)))
    return os.path.realpath(usual if _is_plain(usual) else "/tmp"), f"npuops-{owner[:8]}-"


def _remove_stand_ins(operator_dir: str) -> None:
    place, prefix = _stand_ins(operator_dir)
    for path in glob.glob(os.path.join(place, f"{prefix}*")):
        if os.lstat(path).st_uid == os.geteuid():
            remove(path)


def _open_directories(top: str) -> None:
    # Huawei's installers leave directories that even their owner cannot write.
    for parent, directories, _names in os.walk(top):
        for path in (os.path.join(parent, name) for name in directories):
            if not os.path.islink(path):
                os.chmod(path, os.stat(path).st_mode | stat.S_IRWXU)


def _is_plain(path: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_/.-]+", os.path.realpath(path)))


def refusal_of(error: OSError) -> str:
    denied = isinstance(error, PermissionError)
    fix = "Run with become, or set ascend_operator_dir." if denied else "Put that right, and run again."
    return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. {fix}"
