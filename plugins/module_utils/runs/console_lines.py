"""Reads lines of a run's console for a person: without the job's secrets, and without control characters."""

from __future__ import annotations

import os
from typing import BinaryIO, NamedTuple

from ..env_secrets import ENV_NAME, Secrets, directory_values, plain_text
from ..errors import AscendError
from ..host import Host, on_disk
from ..safe_paths import open_file
from .state import CONSOLE, SCRIPTS

_LONGEST_LINE = 2000
_BLOCK_BYTES = 8192
_MOST_BYTES = 1 << 20


class Lines(NamedTuple):
    """`end` is the offset after the last of `lines`. `has_gap` means that some before them were skipped."""

    lines: list[str]
    end: int
    has_gap: bool = False


class ConsoleReader:
    """The paths include the root prefix. With `uid`, a user has named them, and must own the log."""

    def __init__(self, logs: str, record: str, job_directory: str, uid: int = 0) -> None:
        self._path, self._uid = f"{logs}/{CONSOLE}", uid
        # A run that began at boot, or has format 1, keeps no scripts. Those that are deployed now must do.
        has_scripts = os.access(on_disk(f"{record}/{SCRIPTS}/{ENV_NAME}"), os.R_OK)
        self._job_directory = f"{record}/{SCRIPTS}" if has_scripts else job_directory
        self._secrets: Secrets | None = None

    def last(self, count: int, only_whole: bool = False) -> Lines:
        """The last lines that are not empty, from at most the last MiB. The file's size does not matter."""
        length = _BLOCK_BYTES
        while True:
            found = self._read(None, length, only_whole)
            if len(found.lines) >= count or not found.has_gap or length >= _MOST_BYTES:
                return Lines(found.lines[-count:] if count else [], found.end)
            length = min(8 * length, _MOST_BYTES)

    def after(self, offset: int, only_whole: bool) -> Lines:
        """The lines from that offset on, or the last of them if there are too many."""
        return self._read(offset, _MOST_BYTES // 8, only_whole)

    def _read(self, offset: int | None, length: int, only_whole: bool) -> Lines:
        try:
            with open_file(Host(), self._path) as file:
                start, data, has_gap = self._read_end(file, offset, length)
        except FileNotFoundError:
            raise AscendError(f"{self._path} has been removed.") from None
        except OSError as error:
            raise AscendError(f"{self._path} cannot be read: {error.strerror}. Run with become.") from None
        if only_whole:
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        text = self._hide(plain_text(data.decode("utf-8", "replace"))) if data else ""
        lines = []
        for number, line in enumerate(text.split("\n")):
            # A progress bar writes over its line. And a line that is cut may hold the rest of a secret.
            states = line.split("\r")[has_gap and not number :]
            shown = next((state for state in reversed(states) if state.strip()), "")
            shown = "".join(filter(str.isprintable, shown.expandtabs()[:_LONGEST_LINE]))
            if shown.strip():
                lines.append(shown)
        return Lines(lines, start + len(data), has_gap)

    def _read_end(self, file: BinaryIO, offset: int | None, length: int) -> tuple[int, bytes, bool]:
        found = os.fstat(file.fileno())
        if self._uid not in (0, found.st_uid):
            raise AscendError(f"{self._path} is not a file of the user who started the job.")
        if offset is not None and offset > found.st_size:
            # The middle of the file was cut out.
            offset, length = None, _BLOCK_BYTES
        start = max(offset or 0, found.st_size - length)
        file.seek(start)
        return start, file.read(length), start > (offset or 0)

    def _hide(self, text: str) -> str:
        def read(name: str) -> bytes:
            with open_file(Host(), f"{self._job_directory}/{name}") as file:
                return file.read(1 << 24)

        if self._secrets is None:
            try:
                self._secrets = Secrets(directory_values({ENV_NAME, *Host().names(self._job_directory)}, read))
            except OSError as error:
                problem = f"The job's secrets cannot be hidden, since {self._job_directory} cannot be read"
                raise AscendError(f"{problem}: {error.strerror}. Read {self._path} on the server.") from None
        return self._secrets.hide_in_part(text)
