"""Reads a project or a ready package on the controller: its identity, and its archive for the builder."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.kernels.project import KERNEL_LIST, OUTPUT_DIRECTORIES, PRESETS, preset_text
from ...module_utils.packing import file_checksum
from .declarations import Declaration

MAX_ENTRIES = 200_000
MAX_BYTES = 4 << 30
_NEVER_SOURCES = (".git", "__pycache__")
# In the past on any server's clock, or make would find files from the future.
_MODIFIED = 946684800


@dataclass(frozen=True)
class Entry:
    """`kind` is directory, file, program or link. `content` is a file's checksum or a link's target."""

    name: str
    kind: str
    content: str = ""


@dataclass(frozen=True)
class Project:
    directory: str
    entries: tuple[Entry, ...]

    @property
    def checksum(self) -> str:
        """Times and owners play no part, so a fresh checkout rebuilds nothing."""
        return hashlib.sha256(json.dumps([list(vars(entry).values()) for entry in self.entries]).encode()).hexdigest()

    def pack(self, archive_path: str) -> None:
        with tarfile.open(archive_path, "w:gz", compresslevel=1) as archive:
            for entry in self.entries:
                self._add(archive, entry)

    def _add(self, archive: tarfile.TarFile, entry: Entry) -> None:
        member, path = tarfile.TarInfo(entry.name), os.path.join(self.directory, entry.name)
        member.mode, member.mtime = 0o644 if entry.kind == "file" else 0o755, _MODIFIED
        if entry.kind in ("directory", "link"):
            member.type, member.linkname = (
                tarfile.DIRTYPE if entry.kind == "directory" else tarfile.SYMTYPE,
                entry.content,
            )
            archive.addfile(member)
            return
        with open(path, "rb") as file:
            member.size = os.fstat(file.fileno()).st_size
            archive.addfile(member, file)
        if file_checksum(path) != entry.content:
            raise AscendError(f"{path} changed during the run. Run again.")


def read_project(directory: str, output_dir: str) -> Project:
    if not os.path.isfile(os.path.join(directory, "build.sh")):
        cause = "has no build.sh" if os.path.isdir(directory) else "is not a directory on the controller"
        raise AscendError(f"{directory} {cause}. Set source to the directory that holds the project's build.sh.")
    top = os.path.realpath(directory)
    left_out = {os.path.realpath(output_dir), *(os.path.join(top, name) for name in OUTPUT_DIRECTORIES)}
    found, size = [], 0
    for path, status in _walk(top, left_out):
        found.append((path, status.st_mode))
        size += status.st_size if stat.S_ISREG(status.st_mode) else 0
        if len(found) > MAX_ENTRIES or size > MAX_BYTES:
            raise AscendError(
                f"{directory} holds more than {MAX_ENTRIES} files or {MAX_BYTES >> 30} GiB. Move out what is no source."
            )
    return Project(top, tuple(sorted((_entry(top, *one) for one in found), key=lambda entry: entry.name)))


def check_project(declaration: Declaration, directory: str) -> None:
    """Refuses, before any server is busy, a project that could not start, or not be told its chip or its options."""
    with open(os.path.join(directory, "build.sh"), "rb") as script:
        if script.readline(4096).endswith(b"\r\n"):
            raise AscendError(
                f"{directory}/build.sh has Windows line ends, which bash cannot run. Check the project out with "
                "core.autocrlf=false, or run dos2unix on its scripts."
            )
    if declaration.ops:
        return
    if not os.path.isfile(os.path.join(directory, PRESETS)):
        raise AscendError(
            f"{directory} has no {PRESETS}, so it is no template project. If its build.sh takes --ops, set ops."
        )
    with open(os.path.join(directory, PRESETS), "rb") as presets:
        preset_text(presets.read(), {})
    if (declaration.sanitizer or declaration.keep_intermediates) and not os.path.isfile(f"{directory}/{KERNEL_LIST}"):
        raise AscendError(
            f"{directory} has no {KERNEL_LIST} to take compile options. Remove sanitizer and keep_intermediates."
        )


def package_checksum(path: str) -> str:
    if not os.path.isfile(path):
        raise AscendError(f"{path} is not a file on the controller. Set package to a .run file, or use source.")
    with open(path, "rb") as file:
        if file.read(2) != b"#!":
            raise AscendError(f"{path} is no self-extracting package. Set package to the .run file that a build made.")
    return file_checksum(path)


def _walk(top: str, left_out: set[str]) -> Iterator[tuple[str, Any]]:
    directories = [top]
    while directories:
        for child in list(os.scandir(directories.pop())):
            if child.name not in _NEVER_SOURCES and child.path not in left_out:
                yield child.path, child.stat(follow_symlinks=False)
                if child.is_dir(follow_symlinks=False):
                    directories.append(child.path)


def _entry(top: str, path: str, mode: int) -> Entry:
    name = os.path.relpath(path, top)
    if stat.S_ISDIR(mode):
        return Entry(name, "directory")
    if stat.S_ISREG(mode):
        return Entry(name, "program" if mode & stat.S_IXUSR else "file", file_checksum(path))
    if not stat.S_ISLNK(mode):
        raise AscendError(f"{path} is a pipe, a socket or a device. Move it out of the project.")
    target = os.path.realpath(path)
    if os.path.commonpath([top, target]) != top:
        raise AscendError(f"{path} is a link to {target}, outside the project. Put a copy in its place.")
    return Entry(name, "link", os.path.relpath(target, os.path.dirname(path)))
