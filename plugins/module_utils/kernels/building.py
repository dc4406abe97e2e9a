"""Builds one operator package on this server, and keeps it with its log."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import shlex
import shutil
import tarfile
from dataclasses import dataclass
from typing import Any, Mapping

from ..errors import AscendError
from ..host import Host
from ..packing import file_checksum
from . import project
from .build_environment import CCACHE, COVERAGE, DEPRECATED_COUNT, LOG_DIR, OUTER_COUNT, PROJECT_SWITCH
from .directories import locked, remove, under_plain_name
from .logged_command import LoggedCommand, failure
from .toolchain import Toolchain, find_toolchain
from .vendor_directory import VendorDirectory

PACKAGE, LOG = "package.run", "build.log"
_STAMP = "package.json"


@dataclass(frozen=True)
class Build:
    """`variables` are those of kernel_build.sh. `sources` is an archive that the controller sent."""

    directory: VendorDirectory
    release: str
    recipe: project.Recipe
    variables: Mapping[str, str]
    timeout: float
    sources: str | None
    sources_checksum: str | None


def last_build(host: Host, directory: VendorDirectory) -> tuple[str, str] | None:
    """The release and the checksum of the package that was last built here, if it is still whole."""
    try:
        stamp = json.loads(host.read(f"{directory.build}/{_STAMP}") or "")
        whole = file_checksum(host.outside(f"{directory.build}/{PACKAGE}")) == stamp["checksum"]
        return (str(stamp["release"]), stamp["checksum"]) if whole else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def provide_package(host: Host, build: Build, drop: str, check_mode: bool) -> dict[str, Any]:
    """Builds the package unless it is here already. `drop` is a directory of the login user's, who fetches `path`."""
    release, checksum = last_build(host, build.directory) or (None, None)
    changed = release != build.release
    if check_mode:
        return {"changed": changed}
    with locked(host.outside(build.directory.operator_dir)):
        if changed:
            checksum = _build(host, build)
        package = host.outside(f"{build.directory.build}/{PACKAGE}")
        # A user that we have become may not be let into that directory.
        with contextlib.suppress(OSError):
            package = shutil.copy(package, drop)
    return {"changed": changed, "checksum": checksum, "path": package}


def _build(host: Host, build: Build) -> str:
    if build.sources is None or file_checksum(build.sources) != build.sources_checksum:
        raise AscendError("The sources did not reach the server whole. Run again.")
    with under_plain_name(host.outside(build.directory.build)) as work:
        copy, package = os.path.join(work, "project"), os.path.join(work, PACKAGE)
        _unpack(build.sources, copy)
        shutil.copyfile(_compile(host, find_toolchain(host), build, work, copy), package)
        checksum = file_checksum(package)
        with open(os.path.join(work, _STAMP), "w", encoding="utf-8") as stamp:
            json.dump({"release": build.release, "checksum": checksum}, stamp)
        # Coverage is read against the objects and sources of the build.
        if not build.recipe.keep_intermediates and COVERAGE not in build.variables:
            remove(copy)
    return checksum


def _unpack(sources: str, copy: str) -> None:
    with tarfile.open(sources) as archive:
        # The controller made the archive, and has checked its links.
        archive.extraction_filter = lambda member, _directory: member
        archive.extractall(copy)
    # Ansible cannot remove it if the connection is lost during the build.
    with contextlib.suppress(OSError):
        os.unlink(sources)


def _compile(host: Host, toolchain: Toolchain, build: Build, work: str, copy: str) -> str:
    make, guard, log = toolchain.tools["make"], os.path.join(work, "guard"), os.path.join(work, LOG)
    if toolchain.home is None or make is None:
        raise AscendError("CANN or make has gone since the server was surveyed. Run again.")
    ninja = host.find_tool("ninja")
    write_guard(guard, _program(host, make), ninja and _program(host, ninja), int(build.variables[OUTER_COUNT]))
    argv = project.prepare(copy, build.recipe, host.outside(toolchain.home))
    # Huawei's directories come first, so that no stock linker shadows theirs.
    path_first = [guard, *map(host.outside, toolchain.directories)]
    variables = {**_variables(host, build, work), "ASCEND_HOME_PATH": host.outside(toolchain.home)}
    problem = LoggedCommand(argv, copy, log, build.timeout, toolchain.setup, path_first, variables).run(host)
    problem = problem or _flaw(project.packages_made(copy), read_failed_makefiles(guard))
    if problem:
        raise failure(f"The build {problem}", log, f"{build.directory.build}/{LOG}")
    return project.packages_made(copy)[0]


def _variables(host: Host, build: Build, work: str) -> dict[str, str | None]:
    variables: dict[str, str | None] = {DEPRECATED_COUNT: None, COVERAGE: None, **build.variables}
    # Each operator's make then draws on the project's job slots, and does not multiply them.
    variables[PROJECT_SWITCH] = "1"
    if CCACHE in build.variables:
        variables[CCACHE] = _link(work, "ccache", _program(host, build.variables[CCACHE]))
    if LOG_DIR in build.variables:
        os.makedirs(host.outside(build.variables[LOG_DIR]), exist_ok=True)
        variables[LOG_DIR] = _link(work, "cann-logs", host.outside(build.variables[LOG_DIR]))
    return variables


def _flaw(packages: list[str], failed_makefiles: list[str]) -> str | None:
    if failed_makefiles:
        return f"exited 0, but a kernel did not compile (make failed on {', '.join(failed_makefiles[:5])})"
    if len(packages) > 1:
        return f"left several packages, not one ({', '.join(map(os.path.basename, packages[:5]))})"
    return None if packages else f"exited 0, but left no .run package in {', '.join(project.OUTPUT_DIRECTORIES)}"


def _link(work: str, name: str, target: str) -> str:
    """A name for `target` that needs no quotes."""
    os.symlink(target, os.path.join(work, name))
    return os.path.join(work, name)


def _program(host: Host, path: str) -> str:
    return os.path.join(host.outside(posixpath.dirname(path)), posixpath.basename(path))


_FAILURES = "failed-makefiles"
_SCRIPT = """\
asked=1 previous='' makefile=''
for word; do
    case $previous in
        -j | --jobs) case $word in '' | *[!0-9]*) ;; *) asked=$word ;; esac ;;
        -f) makefile=$word ;;
    esac
    case $word in
        -j | --jobs) asked=$((limit + 1)) ;;
        -j[0-9]*) asked=${word#-j} ;;
        --jobs=*) asked=${word#--jobs=} ;;
    esac
    previous=$word
done
if [ "$asked" -eq 0 ] || [ "$asked" -gt "$limit" ]; then set -- "$@" "-j$limit"; fi
# Without -j, or with -j0, Ninja starts more jobs than there are CPUs. The last -j counts.
case ${0##*/} in ninja) set -- "-j$limit" "$@" ;; esac
"$program" "$@" && exit
status=$?
case $makefile in *.mk) printf '%s\\n' "${makefile##*/}" >>"$failures" ;; esac
exit "$status"
"""


def write_guard(directory: str, make: str, ninja: str | None, jobs: int) -> None:
    failures = shlex.quote(os.path.join(directory, _FAILURES))
    os.makedirs(directory)
    # CMake looks for gmake first.
    for name, program in {"make": make, "gmake": make, **({"ninja": ninja} if ninja else {})}.items():
        with open(os.path.join(directory, name), "wb") as file:
            settings = f"program={shlex.quote(program)} limit={jobs} failures={failures}"
            file.write(os.fsencode(f"#!/bin/sh\n{settings}\n{_SCRIPT}"))
            os.fchmod(file.fileno(), 0o755)


def read_failed_makefiles(directory: str) -> list[str]:
    try:
        with open(os.path.join(directory, _FAILURES), encoding="utf-8", errors="replace") as file:
            return sorted(set(file.read().splitlines()))
    except FileNotFoundError:
        return []
