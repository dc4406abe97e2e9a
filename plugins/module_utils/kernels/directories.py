"""Locks, creates and removes the directories that Huawei's scripts work in. All paths include the root prefix."""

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
from ..managed_file import State, check_writable, compare
from ..packing import checksum


@contextlib.contextmanager
def locked(operator_dir: str) -> Iterator[None]:
    """Keeps other runs out. Two at once would double the server's compiles, and overwrite each other's records."""
    os.makedirs(operator_dir, exist_ok=True)
    handle = os.open(operator_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AscendError(f"Another run is working in {operator_dir}. Wait for it to end, and run again.") from None
        # We have the lock, so any temporary directory was left by a run that was killed.
        _remove_temporary_directories(operator_dir)
        yield
    finally:
        os.close(handle)


def check_directory_writable(directory: str) -> None:
    """For check mode: raises the OSError that a real run would get in this directory."""
    try:
        check_writable(compare(os.path.join(directory, ".never-written"), State("", os.geteuid(), None, 0o644)))
    except OSError as error:
        raise OSError(error.errno, error.strerror, directory) from None


@contextlib.contextmanager
def work_directory(directory: str) -> Iterator[str]:
    """Recreates `directory`, which is inside a vendor's directory, and yields the path through which to fill it.

    Huawei's scripts do not quote paths, and a link does not help, since CMake follows it. So if the path needs quotes,
    this yields a temporary directory, and moves that into place at the end.
    """
    remove(directory)
    vendor_dir = os.path.dirname(directory)
    os.makedirs(vendor_dir, exist_ok=True)
    if not _needs_quotes(directory):
        os.mkdir(directory)
        yield os.path.realpath(directory)
        return
    temporary = tempfile.mkdtemp(prefix=_temporary_prefix(os.path.dirname(vendor_dir)), dir=_temporary_parent())
    try:
        yield temporary
    finally:
        try:
            os.chmod(temporary, 0o755)
            _make_directories_writable(temporary)
            shutil.move(temporary, directory)
        finally:
            remove(temporary)


def remove(path: str) -> None:
    """Removes a file, a link or a whole directory, if it exists."""
    if os.path.isdir(path) and not os.path.islink(path):
        _make_directories_writable(path)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def make_readable(directory: str) -> None:
    """Lets every user read a tree, and only its owner write: jobs seldom run as the user who installed."""
    _make_directories_writable(directory)
    for parent, _directories, names in os.walk(directory):
        _set_readable_mode(parent)
        for name in names:
            _set_readable_mode(os.path.join(parent, name))


def describe_os_error(error: OSError) -> str:
    """A message, with its fix, for a file on the server that cannot be used."""
    if isinstance(error, PermissionError):
        fix = "Run with become, or set ascend_operator_dir."
    else:
        fix = "Fix that path, and run again."
    return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. {fix}"


def _needs_quotes(path: str) -> bool:
    return not re.fullmatch(r"[A-Za-z0-9_/.-]+", os.path.realpath(path))


def _temporary_parent() -> str:
    parent = tempfile.gettempdir()
    return os.path.realpath("/tmp" if _needs_quotes(parent) else parent)


def _temporary_prefix(operator_dir: str) -> str:
    """Differs for each operator directory, so that a run removes only what its own lock covers."""
    digest = checksum(os.fsencode(os.path.realpath(operator_dir)))
    return f"npuops-{digest[:8]}-"


def _remove_temporary_directories(operator_dir: str) -> None:
    for path in glob.glob(os.path.join(_temporary_parent(), _temporary_prefix(operator_dir) + "*")):
        if os.lstat(path).st_uid == os.geteuid():
            remove(path)


def _make_directories_writable(top: str) -> None:
    # Huawei's installers leave directories that even their owner cannot write.
    for parent, directories, _names in os.walk(top):
        for name in directories:
            path = os.path.join(parent, name)
            if not os.path.islink(path):
                os.chmod(path, os.stat(path).st_mode | stat.S_IRWXU)


def _set_readable_mode(path: str) -> None:
    mode = os.lstat(path).st_mode
    if not stat.S_ISLNK(mode):
        for_everyone = 0o555 if mode & stat.S_IXUSR else 0o444
        os.chmod(path, for_everyone | (mode & stat.S_IWUSR))
