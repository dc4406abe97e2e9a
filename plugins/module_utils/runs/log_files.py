"""Finds the log files of a job's last run on one server, and opens them.

A job's owner controls these directories, so every file is opened through safe_paths.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import stat
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import BinaryIO, ContextManager, Iterator, Sequence

from ..errors import AscendError
from ..host import Host, as_text, on_disk
from ..safe_paths import check_links, open_directory, open_file
from .state import CONSOLE

_MOST_ENTRIES = 200_000
_DEEPEST = 10
# One rank may fail a whole HCCL_EXEC_TIMEOUT, by default 1836 s, before the others write their last lines.
RUN_ENDS_WITHIN_S = 2 * 3600
_GAP_BETWEEN_RUNS = timedelta(seconds=60)
_SAMPLE_BYTES = 4096

# train.log, slurm-7.out, train.log.2.gz, log_rank0.txt, train.o123, and any name without a dot.
_LOG_NAME = re.compile(
    r"(?i)(.*\.(log|out|err|stdout|stderr|[oe]\d+)([._-].*)?|.*(log|out|err|console).*\.txt|[^.]+)"
    r"(\.[\d_-]+)?(\.(gz|bz2|xz))?"
)
_CANN_NAME = re.compile(r"(?:plog|device)-(\d+)_(\d{14})\d{3}\.log")
_CANN_TIME = re.compile(rb"\):(\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d)\.")


@dataclass(frozen=True)
class LogFile:
    """`is_named` means that the user gave this very file, so it is read whatever its name and age."""

    host: Host
    path: str
    size: int
    modified: float
    inode: int
    is_named: bool = False

    @property
    def outer_path(self) -> str:
        """With the root prefix, as the user finds it."""
        return _prefix(self.host) + self.path

    def open(self) -> ContextManager[BinaryIO]:
        return open_owners_file(self.host, self.path)


@dataclass
class FoundLogs:
    """`problems` say what could not be read. `older` counts the files of earlier runs, and `other` all but logs."""

    files: list[LogFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    older: int = 0
    other: int = 0

    @contextlib.contextmanager
    def noting_failure(self, path: str) -> Iterator[None]:
        try:
            yield
        except (IsADirectoryError, NotADirectoryError):
            self.problems.append(f"{path} is not a regular file or a directory.")
        except PermissionError:
            self.problems.append(f"{path} cannot be read. Run with become.")
        except OSError as error:
            self.problems.append(f"{path} cannot be read: {error.strerror or error}.")
        except AscendError as error:
            self.problems.append(str(error))


def logs_of_run(run_path: str) -> FoundLogs:
    """`run_path` is the directory that start made, with the root prefix. All that it holds is of one run."""
    search = _Search(Host())
    search.add(f"{run_path}/{CONSOLE}")
    search.add(f"{run_path}/cann")
    return search.found


def logs_at(host: Host, paths: Sequence[str], home: str) -> FoundLogs:
    """`paths` are files, directories and patterns. Many runs may have written there, and the last one counts."""
    search = _Search(host)
    root = _prefix(host)
    for given in paths:
        path = os.path.expanduser(home + given[1:] if given.partition("/")[0] == "~" else given)
        matches = []
        if not os.path.lexists(on_disk(root + path)):
            matches = sorted(glob.glob(on_disk(glob.escape(root) + path)))
        for match in matches:
            search.add(as_text(match)[len(root) :], is_named=False)
        if not matches:
            search.add(path)
    found = search.found
    recent = _of_last_run(found.files)
    found.older = len(found.files) - len(recent)
    found.files = recent
    return found


@contextlib.contextmanager
def open_owners_file(host: Host, path: str) -> Iterator[BinaryIO]:
    """Neither a symbolic nor a hard link leads root to a file that its maker could not read."""
    with open_file(host, path) as file:
        found = os.fstat(file.fileno())
        if os.geteuid() == 0 and found.st_nlink > 1 and not found.st_mode & stat.S_IROTH:
            directory = os.stat(host.outside(os.path.dirname(path)))
            if directory.st_uid != found.st_uid or directory.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise AscendError(f"{path} is a hard link that another user may have made, so root does not read it.")
        yield file


def _prefix(host: Host) -> str:
    return as_text(host.outside("/")).rstrip("/")


class _Search:
    """Collects files, each once. Below a given directory, links to directories are not followed."""

    def __init__(self, host: Host) -> None:
        self.found = FoundLogs()
        self._host = host
        self._places: dict[tuple[int, int], int] = {}
        self._entries = 0

    def add(self, path: str, is_named: bool = True) -> None:
        path = path.rstrip("/") or "/"
        if os.path.isdir(self._host.outside(path)):
            self._add_directory(path, 0)
        else:
            self._add_file(path, is_named)

    def _add_directory(self, path: str, depth: int) -> None:
        with self.found.noting_failure(path):
            if depth > _DEEPEST:
                raise AscendError(f"{path} is more than {_DEEPEST} directories deep, and is not searched.")
            for name, is_directory in self._list(path):
                inner = os.path.join(path, name)
                if is_directory:
                    self._add_directory(inner, depth + 1)
                elif _LOG_NAME.fullmatch(name) and os.path.isfile(self._host.outside(inner)):
                    self._add_file(inner, is_named=False)
                else:
                    self.found.other += 1

    def _list(self, path: str) -> list[tuple[str, bool]]:
        """Each name that is not hidden, and whether it is a directory."""
        check_links(self._host, path)
        names = []
        with open_directory(self._host.outside(path)) as parent, contextlib.ExitStack() as stack:
            handle = os.open(".", os.O_RDONLY, dir_fd=parent)
            stack.callback(os.close, handle)
            for entry in stack.enter_context(os.scandir(handle)):
                self._entries += 1
                if self._entries > _MOST_ENTRIES:
                    raise AscendError(f"{path} is not searched: over {_MOST_ENTRIES} files were seen. Name fewer.")
                if not entry.name.startswith("."):
                    names.append((as_text(entry.name), entry.is_dir(follow_symlinks=False)))
        return sorted(names)

    def _add_file(self, path: str, is_named: bool) -> None:
        with self.found.noting_failure(path), open_owners_file(self._host, path) as file:
            found = os.fstat(file.fileno())
            # The files of /proc have no size, and may show root more than their mode says.
            if not found.st_size:
                return
            # Such as a core dump.
            if not is_named and "." not in os.path.basename(path) and b"\0" in file.read(_SAMPLE_BYTES):
                self.found.other += 1
                return
            log = LogFile(self._host, path, found.st_size, found.st_mtime, found.st_ino, is_named)
            place = self._places.setdefault((found.st_dev, found.st_ino), len(self.found.files))
            if place == len(self.found.files):
                self.found.files.append(log)
            elif is_named:
                self.found.files[place] = log


@dataclass
class _Process:
    """The CANN logs of one process. The times are the logs' own. Its run log begins when the process does."""

    files: list[LogFile]
    first: datetime
    last: datetime
    has_run_log: bool = False


def _of_last_run(files: list[LogFile]) -> list[LogFile]:
    """Leaves out earlier runs. CANN's logs go by process, since a healthy rank may write nothing for days."""
    oldest = max((file.modified for file in files), default=0) - RUN_ENDS_WITHIN_S
    kept = {file.path for file in files if file.is_named or (file.modified >= oldest and not _cann_name(file))}
    last_run = _last_processes(_processes(files))
    if any(file.modified >= oldest for process in last_run for file in process.files):
        for process in last_run:
            if process.has_run_log or max(file.modified for file in process.files) >= oldest:
                kept.update(file.path for file in process.files)
    return [file for file in files if file.path in kept]


def _last_processes(processes: list[_Process]) -> list[_Process]:
    """A run begins with a process that starts well after all earlier ones wrote their last line."""
    run: list[_Process] = []
    end = datetime.min
    for process in sorted(processes, key=lambda one: one.first):
        if process.has_run_log and process.first - end > _GAP_BETWEEN_RUNS:
            run = []
        run.append(process)
        end = max(end, process.last)
    return run


def _processes(files: list[LogFile]) -> list[_Process]:
    processes = []
    by_pid: dict[str, _Process] = {}
    named = [(*name, file) for file, name in zip(files, map(_cann_name, files)) if name]
    for began, pid, file in sorted(named, key=lambda one: one[0]):
        is_run_log = file.path.split("/")[-3:-1] == ["run", "plog"]
        known = by_pid.get(pid)
        # Each container gives out the same ids again. A file that only continues a full one begins as that ends.
        if known is None or (is_run_log and known.has_run_log and began - known.last > _GAP_BETWEEN_RUNS):
            known = by_pid[pid] = _Process([], began, began)
            processes.append(known)
        known.files.append(file)
        known.last = max(known.last, began, _last_time(file))
        known.has_run_log = known.has_run_log or is_run_log
    return processes


def _cann_name(file: LogFile) -> tuple[datetime, str] | None:
    """When CANN began the file, and for which process id."""
    match = _CANN_NAME.match(os.path.basename(file.path))
    with contextlib.suppress(ValueError):
        if match:
            return datetime.strptime(match[2], "%Y%m%d%H%M%S"), match[1]
    return None


def _last_time(file: LogFile) -> datetime:
    with contextlib.suppress(OSError, AscendError, ValueError), file.open() as stream:
        stream.seek(max(0, file.size - _SAMPLE_BYTES))
        return datetime.strptime(max(_CANN_TIME.findall(stream.read(_SAMPLE_BYTES))).decode(), "%Y-%m-%d-%H:%M:%S")
    return datetime.min
