"""Reads the projects and ready packages on the controller: their checksums, and a project's archive for its builder."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...module_utils.errors import AscendError
from ...module_utils.kernels.project import KERNEL_LIST, OUTPUT_DIRECTORIES, PRESETS, preset_text
from ...module_utils.packing import file_checksum
from .declarations import Declaration

_MAX_ENTRIES = 200_000
_MAX_BYTES = 4 << 30
_IGNORED_NAMES = (".git", "__pycache__")
# The year 2000: in the past on any server's clock, or make would find files from the future.
_ARCHIVE_MTIME = 946684800


@dataclass(frozen=True)
class Entry:
    """One path in a project. `content` is a file's checksum or a link's target.

    `kind` is folder, file, program or link. These words are part of the checksum: changing one rebuilds every package.
    """

    name: str
    kind: str
    content: str = ""


@dataclass(frozen=True)
class Project:
    """A project's source files, as they were when it was read."""

    directory: str
    entries: tuple[Entry, ...]

    @property
    def checksum(self) -> str:
        """It ignores times and owners, so that a fresh checkout rebuilds nothing."""
        rows = [(entry.name, entry.kind, entry.content) for entry in self.entries]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()

    def pack(self, archive_path: str) -> None:
        """Writes a .tar.gz file that has exactly what the checksum covers."""
        with tarfile.open(archive_path, "w:gz", compresslevel=1) as archive:
            for entry in self.entries:
                self._add(archive, entry)

    def _add(self, archive: tarfile.TarFile, entry: Entry) -> None:
        member = tarfile.TarInfo(entry.name)
        member.mode = 0o644 if entry.kind == "file" else 0o755
        member.mtime = _ARCHIVE_MTIME
        if entry.kind == "folder":
            member.type = tarfile.DIRTYPE
            archive.addfile(member)
        elif entry.kind == "link":
            member.type = tarfile.SYMTYPE
            member.linkname = entry.content
            archive.addfile(member)
        else:
            path = os.path.join(self.directory, entry.name)
            with open(path, "rb") as file:
                member.size = os.fstat(file.fileno()).st_size
                archive.addfile(member, file)
            if file_checksum(path) != entry.content:
                raise AscendError(f"{path} changed during the run. Run again.")


class PackageSources:
    """Reads each project and ready package once, however many servers declare it."""

    def __init__(self, output_dir: str) -> None:
        self._output_dir = output_dir
        self._projects: dict[str, Project] = {}
        self._checksums: dict[Declaration, str] = {}
        self._errors: dict[Declaration, str] = {}

    def checksum_of(self, declaration: Declaration) -> str:
        """Raises AscendError if the project cannot be built, or the package cannot be installed."""
        if declaration not in self._checksums and declaration not in self._errors:
            try:
                self._checksums[declaration] = self._read(declaration)
            except AscendError as error:
                self._errors[declaration] = str(error)
            except OSError as error:
                self._errors[declaration] = describe_controller_error(error)
        if declaration in self._errors:
            raise AscendError(self._errors[declaration])
        return self._checksums[declaration]

    def pack(self, declaration: Declaration, archive_path: str) -> None:
        """Writes the archive of a project that checksum_of has read."""
        self._projects[declaration.source or ""].pack(archive_path)

    def _read(self, declaration: Declaration) -> str:
        source = declaration.source
        if source is None:
            return _package_checksum(declaration.package or "")
        if source not in self._projects:
            self._projects[source] = read_project(source, self._output_dir)
        _check_project(declaration, Path(source))
        return self._projects[source].checksum


def read_project(directory: str, output_dir: str) -> Project:
    """Lists a project's files. Build products are left out, and so is ascend_output_dir, which may be inside it."""
    if not os.path.isfile(os.path.join(directory, "build.sh")):
        cause = "has no build.sh" if os.path.isdir(directory) else "is not a directory on the controller"
        raise AscendError(f"{directory} {cause}. Set source to the directory that contains the project's build.sh.")
    top = os.path.realpath(directory)
    excluded = {os.path.join(top, name) for name in OUTPUT_DIRECTORIES}
    excluded.add(os.path.realpath(output_dir))

    # The limits are checked first, so that no time is spent on the checksums of a directory that is too large.
    modes = {}
    size = 0
    for path, status in _walk(top, excluded):
        modes[path] = status.st_mode
        if stat.S_ISREG(status.st_mode):
            size += status.st_size
        if len(modes) > _MAX_ENTRIES or size > _MAX_BYTES:
            raise AscendError(
                f"{directory} has more than {_MAX_ENTRIES} files or {_MAX_BYTES >> 30} GiB. "
                "Move out the files that the build does not need."
            )
    entries = [_read_entry(top, path, mode) for path, mode in modes.items()]
    entries.sort(key=lambda entry: entry.name)
    return Project(top, tuple(entries))


def describe_controller_error(error: OSError) -> str:
    """A message, with its fix, for a file on the controller that cannot be used."""
    return f"On the controller, {error.filename} cannot be used: {error.strerror}. Fix that path, and run again."


def _check_project(declaration: Declaration, directory: Path) -> None:
    """Refuses, before any build starts, a project that cannot run, or cannot be given its chip or its options."""
    with open(directory / "build.sh", "rb") as script:
        if script.readline(4096).endswith(b"\r\n"):
            raise AscendError(
                f"{directory}/build.sh has Windows line ends, which bash cannot run. Check the project out with "
                "core.autocrlf=false, or run dos2unix on its scripts."
            )
    if declaration.ops:
        return
    if not os.path.isfile(directory / PRESETS):
        raise AscendError(
            f"{directory} has no {PRESETS}, so it is not a template project. If its build.sh takes --ops, set ops."
        )
    preset_text((directory / PRESETS).read_bytes(), {})
    if (declaration.sanitizer or declaration.keep_intermediates) and not os.path.isfile(directory / KERNEL_LIST):
        raise AscendError(
            f"{directory} has no {KERNEL_LIST} to take compile options. Remove sanitizer and keep_intermediates."
        )


def _package_checksum(path: str) -> str:
    if not os.path.isfile(path):
        raise AscendError(f"{path} is not a file on the controller. Set package to a .run file, or use source.")
    with open(path, "rb") as file:
        if file.read(2) != b"#!":
            raise AscendError(
                f"{path} is not a self-extracting package. Set package to the .run file that a build made."
            )
    return file_checksum(path)


def _walk(top: str, excluded: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    directories = [top]
    while directories:
        for child in list(os.scandir(directories.pop())):
            if child.name in _IGNORED_NAMES or child.path in excluded:
                continue
            yield child.path, child.stat(follow_symlinks=False)
            if child.is_dir(follow_symlinks=False):
                directories.append(child.path)


def _read_entry(top: str, path: str, mode: int) -> Entry:
    name = os.path.relpath(path, top)
    if stat.S_ISDIR(mode):
        return Entry(name, "folder")
    if stat.S_ISREG(mode):
        return Entry(name, "program" if mode & stat.S_IXUSR else "file", file_checksum(path))
    if not stat.S_ISLNK(mode):
        raise AscendError(f"{path} is a pipe, a socket or a device. Move it out of the project.")
    target = os.path.realpath(path)
    if os.path.commonpath([top, target]) != top:
        raise AscendError(f"{path} is a link to {target}, outside the project. Replace it with a copy.")
    return Entry(name, "link", os.path.relpath(target, os.path.dirname(path)))
