"""Finds CANN, and the programs that an Ascend C build runs."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from typing import Iterable, Iterator, Mapping

from ..errors import UnreadableError
from ..host import Host
from ..installation import Installation, parse_info

CANN_TOOLS = ("bisheng", "ccec", "ld.lld")
SYSTEM_TOOLS = ("ar", "make", "ccache")
SANITIZER_STUBS = "tools/mssanitizer/lib64"

_DEFAULT_BASE = "/usr/local/Ascend"
# The layout of CANN 8.1 in the order of its set_env.sh, then the current layout.
_TOOL_DIRECTORIES = (
    "bin",
    "compiler/ccec_compiler/bin",
    "tools/ccec_compiler/bin",
    "{arch}-linux/ccec_compiler/bin",
    "tools/bisheng_compiler/bin",
)


@dataclass(frozen=True)
class Toolchain:
    """CANN's directory `home`, and what is in it. `tools` has every program's path, or None if it was not found."""

    architecture: str
    home: str | None
    version: str | None
    set_env: str | None
    directories: tuple[str, ...]
    tools: Mapping[str, str | None]
    has_sanitizer_stubs: bool


def find_toolchain(host: Host) -> Toolchain:
    """The server's toolchain. Without CANN it has only the system's programs."""
    architecture = (host.read("/proc/sys/kernel/arch") or "").strip() or os.uname().machine
    tools: dict[str, str | None] = dict.fromkeys(CANN_TOOLS)
    for name in SYSTEM_TOOLS:
        tools[name] = host.find_tool(name)
    for home in _possible_homes(host):
        version = _read_version(host, home)
        directories = _tool_directories(host, home, architecture)
        if not version and not directories:
            continue
        for name in CANN_TOOLS:
            tools[name] = _find_file(host, directories, name)
        set_env = _find_set_env(host, home, architecture)
        has_stubs = bool(host.names(f"{home}/{SANITIZER_STUBS}"))
        return Toolchain(architecture, home, version, set_env, directories, tools, has_stubs)
    return Toolchain(architecture, None, None, None, (), tools, False)


def shadowing_linker(host: Host, toolchain: Toolchain) -> str | None:
    """The first ld.lld on PATH, if it cannot link kernels. CANN prefers that one to its own."""
    directories = filter(os.path.isabs, host.environ.get("PATH", "").split(os.pathsep))
    on_path = _find_file(host, directories, "ld.lld")
    own = toolchain.tools["ld.lld"]
    if on_path is None or own is None or host.resolve(on_path) == host.resolve(own):
        return None
    try:
        # ld.lld is a link to a program that acts by its name. A root prefix makes us follow the link, hence -flavor.
        output = host.run([on_path, "-flavor", "gnu", "-m", "aicorelinux"]).text
    except UnreadableError:
        return on_path
    return on_path if "unknown emulation" in output else None


def _possible_homes(host: Host) -> Iterator[str]:
    """Where CANN may be, the best first: the default links, then the releases from newest to oldest."""
    bases = [posixpath.dirname(posixpath.dirname(Installation(host).tools))]
    if _DEFAULT_BASE not in bases:
        bases.append(_DEFAULT_BASE)
    for base in bases:
        yield f"{base}/cann"
        yield f"{base}/ascend-toolkit/latest"
    for base in bases:
        for name in sorted(host.names(f"{base}/ascend-toolkit"), key=_version_numbers, reverse=True):
            if name[0].isdecimal():
                yield f"{base}/ascend-toolkit/{name}"


def _version_numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", name)]


def _read_version(host: Host, home: str) -> str | None:
    for architecture in ("aarch64", "x86_64"):
        text = host.read(f"{home}/{architecture}-linux/ascend_toolkit_install.info")
        version = parse_info(text or "").get("version")
        if version:
            return version
    return None


def _tool_directories(host: Host, home: str, architecture: str) -> tuple[str, ...]:
    directories = []
    for pattern in _TOOL_DIRECTORIES:
        directory = f"{home}/{pattern.format(arch=architecture)}"
        if host.names(directory):
            directories.append(directory)
    return tuple(directories)


def _find_set_env(host: Host, home: str, architecture: str) -> str | None:
    directories = [home, f"{home}/{architecture}-linux/script"]
    # The set_env.sh beside `latest` sets up that release, and no other.
    if home.endswith("/latest"):
        directories.insert(0, posixpath.dirname(home))
    return _find_file(host, directories, "set_env.sh")


def _find_file(host: Host, directories: Iterable[str], name: str) -> str | None:
    for directory in directories:
        path = f"{directory}/{name}"
        if os.path.isfile(host.outside(path)):
            return path
    return None
