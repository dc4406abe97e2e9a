"""How the controller and the servers describe a job's code: one entry for each name below the directory.

An entry is file:CHECKSUM, program:CHECKSUM or link:TARGET. Times and owners are no part of it.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
from typing import Iterable, Mapping

from ..host import as_text, on_disk
from ..packing import checksum
from ..safe_paths import READ_FLAGS

# The controller reads every file in each run, and a server holds what it gets in memory.
MAX_BYTES = 50 << 20
MAX_FILES = 20_000
# In the workdir, so that servers which share that directory share what is known about it.
RECORD_DIRECTORY = ".npuops-sent"
DIRECTORY = "directory:"


def entry_of(name: str, directory: int | None = None) -> str:
    """What is too large to be ours, or is no file, gets an entry that no listing has."""
    found = os.lstat(name, dir_fd=directory)
    if stat.S_ISLNK(found.st_mode):
        return link_entry(os.readlink(name, dir_fd=directory))
    if stat.S_ISDIR(found.st_mode):
        return DIRECTORY
    if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_BYTES:
        return f"other:{found.st_ino}-{found.st_mtime_ns}"
    handle = os.open(name, READ_FLAGS, dir_fd=directory)
    try:
        # Not stream_checksum: for a small file, a file object and its buffer cost more than the reading.
        digest = hashlib.sha256()
        for block in iter(lambda: os.read(handle, 1 << 16), b""):
            digest.update(block)
    finally:
        os.close(handle)
    return f"{'program' if found.st_mode & stat.S_IXUSR else 'file'}:{digest.hexdigest()}"


def link_entry(target: str) -> str:
    return f"link:{as_text(target)}"


def link_target(entry: str) -> str | None:
    return on_disk(entry[len("link:") :]) if entry.startswith("link:") else None


def content_of(entry: str) -> str | None:
    """The checksum of a file's content. A link has none."""
    kind, _colon, content = entry.partition(":")
    return content if kind in ("file", "program") else None


def code_checksum(entries: Mapping[str, str]) -> str:
    """What a run records of its code."""
    return checksum(json.dumps(entries, sort_keys=True).encode())


def shown(name: str) -> str:
    """A name for a message. It may hold line ends, or bytes that are not UTF-8."""
    return name if name.isprintable() else ascii(name)


def make_bundle(contents: Iterable[bytes]) -> bytes:
    """Small files are packed far better together than one by one."""
    return b"".join(len(content).to_bytes(4, "big") + content for content in contents)


def split_bundle(bundle: bytes) -> dict[str, bytes]:
    """The contents, by their checksums."""
    contents, end = {}, 0
    while end < len(bundle):
        start = end + 4
        end = start + int.from_bytes(bundle[end:start], "big")
        content = bundle[start:end]
        contents[checksum(content)] = content
    return contents
