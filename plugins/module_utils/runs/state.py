"""One run of a job on a server: its directory, its state and its processes. It is also part of the runner's text.

No process id is stored, since after a reboot it would name another process. The runner holds a lock on its run's
directory, and the job's processes inherit a random mark.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import stat
import subprocess
from typing import Any, Callable, Iterator, Mapping

from ..processes import Process, end_processes, find_processes, run_command

CONSOLE = "console.log"
MARK_VARIABLE = "NPUOPS_RUN_MARK"
DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_STATE = "state.json"
# The state is always this long and is written in place, so that a full disk cannot keep it from changing.
_STATE_BYTES = 4096
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED = ("LANG", "LC_ALL", "TZ", "DOCKER", "DOCKER_HOST")


class Run:
    """One run of a job on this server, reached through the open handle of its directory."""

    def __init__(self, directory: int) -> None:
        self.directory = directory
        self.uid = os.fstat(directory).st_uid

    def create(self, state: Mapping[str, Any]) -> None:
        with open(os.open(_STATE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self.directory), "wb") as file:
            file.write(_padded(state))
            file.flush()
            os.fsync(file.fileno())

    def read(self) -> dict[str, Any]:
        with self._state_file(os.O_RDONLY, fcntl.LOCK_SH) as file:
            return dict(json.loads(os.read(file, _STATE_BYTES)))

    def update(self, **changes: Any) -> None:
        with self._state_file(os.O_RDWR, fcntl.LOCK_EX) as file:
            os.pwrite(file, _padded({**json.loads(os.read(file, _STATE_BYTES)), **changes}), 0)

    def has_runner(self) -> bool:
        try:
            fcntl.flock(self.directory, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self.directory, fcntl.LOCK_UN)
        return False

    def processes(self) -> list[Process]:
        """The job's processes: those with its mark, and their descendants."""
        # A user can edit the state of a run that was started without root, so only that user's processes count.
        return find_processes(self._is_ours(None), self.uid)

    def end_processes(self, grace: float, parent: int | None = None, ask: bool = True) -> list[int]:
        """Ends these and the children of `parent`. Returns the ids of those that even KILL does not end."""
        return end_processes(self._is_ours(parent), self.uid, ask, grace)

    def _is_ours(self, parent: int | None) -> Callable[[Process], bool]:
        mark = str(self.read()["mark"])
        return lambda process: (
            process.parent == parent
            or mark.encode() in process.read("limits")
            or process.has_variable(MARK_VARIABLE, mark)
        )

    @contextlib.contextmanager
    def _state_file(self, access: int, lock: int) -> Iterator[int]:
        file = os.open(_STATE, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.directory)
        try:
            found = os.fstat(file)
            if not stat.S_ISREG(found.st_mode) or found.st_uid != self.uid:
                raise ValueError(f"{_STATE} is not a file of the directory's owner")
            fcntl.flock(file, lock)
            yield file
        finally:
            os.close(file)


def run_name(number: int) -> str:
    return f"{number:06d}"


def run_numbers(job_directory: int) -> list[int]:
    """In ascending order. A directory without a state is no run."""
    numbers = []
    for name in os.listdir(job_directory):
        if name.isascii() and name.isdigit() and name == run_name(int(name)):
            with contextlib.suppress(OSError):
                os.lstat(f"{name}/{_STATE}", dir_fd=job_directory)
                numbers.append(int(name))
    return sorted(numbers)


@contextlib.contextmanager
def open_run(job_directory: int, number: int) -> Iterator[Run]:
    directory = os.open(run_name(number), DIRECTORY_FLAGS, dir_fd=job_directory)
    try:
        yield Run(directory)
    finally:
        os.close(directory)


def container_name(job: str, number: int) -> str:
    return f"npuops-{job}-{number}"


def docker(*arguments: str, timeout: float = 60) -> subprocess.CompletedProcess[str]:
    command = [os.environ.get("DOCKER") or "docker", *arguments]
    return run_command(command, timeout, env=base_environment(), stderr=subprocess.PIPE)


def base_environment() -> dict[str, str]:
    """Nothing else of root's, or of the SSH session, reaches the job."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    directories = f"{os.environ.get('PATH', '')}:{_PATH}".split(":")
    path = ":".join(dict.fromkeys(filter(None, directories)))
    return {**environment, "PATH": path, "HOME": os.path.expanduser("~")}


def _padded(state: Mapping[str, Any]) -> bytes:
    return json.dumps(state).encode().ljust(_STATE_BYTES - 1) + b"\n"
