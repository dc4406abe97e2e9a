"""Copies a job's output from a pipe to console.log, within a limit of size. It is part of the runner's text.

The job never waits for the disk, and never sees it full: what cannot be written is left out, and a line says so.
"""

from __future__ import annotations

import collections
import contextlib
import os
import select
import threading
import time

_BLOCK_BYTES = 1 << 20
_MOST_WAITING_BYTES = 64 << 20
_LONGEST_LINE_BYTES = 1 << 16
_CUT = b"[npuops: the middle of this log was cut out, to stay within ascend_log_limit and the disk's free space]\n"
_LOST = b"\n[npuops: %d bytes of output are missing here, since the disk was full or too slow]\n"


class Console:
    """`source` is the pipe, `log` the file, and `clock` the file that holds the time of the newest output."""

    def __init__(self, source: int, log: int, clock: int, limit: int) -> None:
        self._source, self._log, self._clock, self._limit = source, log, clock, limit
        self._changed = threading.Condition()
        # Blocks of output, and for each gap between them its size.
        self._waiting: collections.deque[bytes | int] = collections.deque()
        self._waiting_bytes = 0
        self._is_writing = False
        self._has_output = threading.Event()
        self._output_time = 0.0
        self._lost = 0
        # Where the start of the log ends. It is fixed at the first cut.
        self._head = 0

    def start(self) -> threading.Thread:
        """Returns the thread that ends when no process has the pipe open any more."""
        threads = [threading.Thread(target=work, daemon=True) for work in (self._read, self._write, self._note_time)]
        for thread in threads:
            thread.start()
        return threads[0]

    def flush(self, seconds: float) -> None:
        """Waits until all that the job has printed is in the file."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with self._changed:
                if not self._waiting and not self._is_writing and not self._events(0) & select.POLLIN:
                    return
            time.sleep(0.005)

    def _events(self, milliseconds: int | None) -> int:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        return sum(events for _handle, events in poll.poll(milliseconds))

    def _read(self) -> None:
        while self._events(None):
            with self._changed:
                block = os.read(self._source, _BLOCK_BYTES)
                if not block:
                    return
                self._waiting.append(block)
                self._waiting_bytes += len(block)
                self._drop_oldest()
                self._changed.notify()
            self._output_time = time.monotonic()
            self._has_output.set()

    def _drop_oldest(self) -> None:
        """The newest output is what explains a failure."""
        gap = 0
        while self._waiting_bytes > _MOST_WAITING_BYTES:
            oldest = self._waiting.popleft()
            gap += oldest if isinstance(oldest, int) else len(oldest)
            self._waiting_bytes -= 0 if isinstance(oldest, int) else len(oldest)
        if gap:
            self._waiting.appendleft(gap)

    def _write(self) -> None:
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.wait_for(lambda: self._waiting)
                block = self._waiting.popleft()
                if isinstance(block, int):
                    self._lost += block
                    continue
                self._waiting_bytes -= len(block)
                self._is_writing = True
            for start in range(0, len(block), self._limit // 4):
                self._store(block[start : start + self._limit // 4])

    def _store(self, block: bytes) -> None:
        text = (_LOST % self._lost if self._lost else b"") + block
        if self._append(text) or (self._cut() and self._append(text)):
            self._lost = 0
        else:
            self._lost += len(block)

    def _append(self, text: bytes) -> bool:
        with contextlib.suppress(OSError):
            size = os.fstat(self._log).st_size
            if size + len(text) <= self._limit:
                if os.pwrite(self._log, text, size) == len(text):
                    return True
                os.ftruncate(self._log, size)
        return False

    def _cut(self) -> bool:
        """Keeps the first and the last quarter. It works in place, so it needs no free space."""
        try:
            size = os.fstat(self._log).st_size
            if not 0 < self._head < size // 2:
                self._head = self._next_line(size // 4)
            target, source = self._head + len(_CUT), self._next_line(size - size // 4)
            if source - target < 4096:
                return False
            os.pwrite(self._log, _CUT, self._head)
            while source < size:
                target += os.pwrite(self._log, os.pread(self._log, _BLOCK_BYTES, source), target)
                source += _BLOCK_BYTES
            os.ftruncate(self._log, target)
        except OSError:
            return False
        return True

    def _next_line(self, offset: int) -> int:
        """A cut within a line could leave a part of a secret, which no reader would know to hide."""
        ahead = os.pread(self._log, _LONGEST_LINE_BYTES, offset)
        return offset + (ahead.find(b"\n") + 1 or ahead.find(b"\r") + 1)

    def _note_time(self) -> None:
        """In a thread of its own, so that a log on a disk that hangs does not make the job look silent."""
        while self._has_output.wait():
            self._has_output.clear()
            with contextlib.suppress(OSError):
                os.pwrite(self._clock, b"%20.3f" % self._output_time, 0)
            time.sleep(0.5)


def keep_console(source: int, log: int, clock: int, limit: int) -> None:
    """For the process that takes over from a runner that was killed."""
    console = Console(source, log, clock, limit)
    console.start().join()
    console.flush(60)
