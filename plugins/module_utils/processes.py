"""Runs a command with a time limit, and finds and ends processes. It is also part of texts that run on their own."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from typing import IO, Any, Callable, Iterator, NamedTuple, Sequence

MAX_OUTPUT_MIB = 16
# One read empties a pipe, also on a server with pages of 64 KiB.
_PIPE_BYTES = 1 << 20


class TooMuchOutputError(subprocess.TimeoutExpired):
    """The command printed over MAX_OUTPUT_MIB, and was killed."""

    def __str__(self) -> str:
        return f"{self.cmd[0]} printed over {MAX_OUTPUT_MIB} MiB"


class Process(NamedTuple):
    """`started` tells it from a later process that gets the same id."""

    pid: int
    parent: int
    session: int
    started: int

    def read(self, name: str) -> bytes:
        return _read_proc(self.pid, name)

    def age(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")

    def has_variable(self, name: str, value: str) -> bool:
        return f"{name}={value}".encode() in self.read("environ").split(b"\0")

    def open_files(self) -> dict[str, str]:
        """By the path under /proc that opens it again, what each of its handles names."""
        files = {}
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{self.pid}/fd"):
                with contextlib.suppress(OSError):
                    files[f"/proc/{self.pid}/fd/{name}"] = os.readlink(f"/proc/{self.pid}/fd/{name}")
        return files

    def has_npu_open(self) -> bool:
        return any("/dev/davinci" in name for name in self.open_files().values())

    def is_of_user(self, uid: int) -> bool:
        return f"\nUid:\t{uid}\t".encode() in self.read("status")


def run_command(
    argv: Sequence[str], timeout: float, end_leftovers: bool = False, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, but the output has a limit, and a command that is killed takes its children with it.

    `options` are those of Popen. By default, `stdout` has both streams. The command counts as running while any child
    keeps its output open. With `end_leftovers`, such children are killed as soon as the command itself exits.
    """
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(argv, start_new_session=True, **{**streams, **options})
    outputs = {pipe: bytearray() for pipe in (process.stdout, process.stderr) if pipe}

    def text(pipe: IO[bytes] | None) -> str:
        return outputs[pipe].decode("utf-8", "replace") if pipe else ""

    must_end = True
    try:
        _read_to_end(process, outputs, timeout, end_leftovers)
        must_end = end_leftovers
    except subprocess.TimeoutExpired as error:
        raise type(error)(argv, timeout, text(process.stdout)) from None
    finally:
        if must_end:
            end_session(process.pid, patience=1)
            process.poll()
        for pipe in outputs:
            pipe.close()
    return subprocess.CompletedProcess(argv, process.returncode, text(process.stdout), text(process.stderr))


def find_processes(is_ours: Callable[[Process], bool], uid: int = 0) -> list[Process]:
    """Those that `is_ours` accepts, and their descendants. With another `uid` than root's, only that user's."""
    children: dict[int, list[Process]] = {}
    waiting = []
    for process in _live_processes():
        children.setdefault(process.parent, []).append(process)
        if is_ours(process):
            waiting.append(process)
    found = set()
    while waiting:
        process = waiting.pop()
        found.add(process)
        waiting.extend(children.pop(process.pid, ()))
    return sorted(process for process in found if uid == 0 or process.is_of_user(uid))


def end_processes(
    is_ours: Callable[[Process], bool], uid: int = 0, ask: bool = False, grace: float = 0, patience: float = 30
) -> list[int]:
    """Ends what `find_processes` finds: with TERM if we `ask`, and after `grace` seconds with KILL.

    Returns the ids of those that are left `patience` seconds later: one that is stuck in the driver outlives KILL.
    """
    began = time.monotonic()
    # A dying process has no environment any more, and an orphan has another parent. So each is followed to its end.
    known: set[tuple[int, int]] = set()

    def find() -> list[Process]:
        found = find_processes(lambda process: (process.pid, process.started) in known or is_ours(process), uid)
        known.update((process.pid, process.started) for process in found)
        return found

    if ask:
        # They are paused first, or a child that begins just now would miss its TERM. One that they start because of
        # the TERM, such as to save their work, must not get it.
        paused: list[Process] = []
        for _pass in range(5):
            found = find()
            if found == paused:
                break
            _send(found, signal.SIGSTOP)
            paused = found
        _send(paused, signal.SIGTERM)
        _send(paused, signal.SIGCONT)
    # It repeats, since a process may start another before it dies.
    while True:
        found = find()
        waited = time.monotonic() - began
        if waited >= grace:
            _send(found, signal.SIGKILL)
        if not found or waited > grace + patience:
            return [process.pid for process in found]
        time.sleep(min(1, 0.02 + waited / 10))


def end_session(leader: int, patience: float) -> None:
    """Kills all that a command started. Its process group is not enough: Ninja gives each compiler its own."""
    end_processes(lambda process: process.session == leader, patience=patience)
    # This works where /proc is not mounted.
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _read_to_end(
    process: subprocess.Popen[bytes], outputs: dict[IO[bytes], bytearray], timeout: float, until_exit: bool
) -> None:
    deadline = time.monotonic() + timeout
    with selectors.PollSelector() as selector:
        for pipe, output in outputs.items():
            selector.register(pipe, selectors.EVENT_READ, output)
        has_exited = False
        while selector.get_map() and not has_exited:
            left = deadline - time.monotonic()
            if left <= 0:
                raise subprocess.TimeoutExpired(process.args, timeout)
            has_exited = until_exit and process.poll() is not None
            for key, _events in selector.select(min(left, 0.05) if until_exit else left):
                block = os.read(key.fd, _PIPE_BYTES)
                key.data.extend(block)
                if not block:
                    selector.unregister(key.fd)
                elif len(key.data) > MAX_OUTPUT_MIB << 20:
                    raise TooMuchOutputError(process.args, timeout)
    process.wait(max(deadline - time.monotonic(), 0))


def _live_processes() -> Iterator[Process]:
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        fields = _read_proc(int(name), "stat").rpartition(b")")[2].split()
        # A process whose first thread has ended reads as a zombie while its other threads run.
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
            yield Process(int(name), parent=int(fields[1]), session=int(fields[3]), started=int(fields[19]))


def _read_proc(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _send(processes: Sequence[Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
