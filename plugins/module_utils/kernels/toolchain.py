"""Finds CANN, and the programs that an Ascend C build runs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Iterable, Mapping

from ..cann import TOOLKITS, Cann
from ..errors import UnreadableError
from ..host import Host
from ..installation import Installation

CANN_TOOLS = ("bisheng", "ccec", "ld.lld")
SYSTEM_TOOLS = ("ar", "make", "ccache")
SANITIZER_STUBS = "tools/mssanitizer/lib64"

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
    found = Installation(host).cann()
    if not found:
        return Toolchain(architecture, None, None, None, (), tools, False)
    # Only a toolkit can compile, so it goes before a runtime.
    cann = next((one for one in found if one.package in TOOLKITS and (one.version or one.set_env)), found[0])
    directories = _tool_directories(host, cann.home, architecture)
    for name in CANN_TOOLS:
        tools[name] = _find_file(host, directories, name)
    set_env = _find_set_env(host, cann, architecture)
    has_stubs = bool(host.names(f"{cann.home}/{SANITIZER_STUBS}"))
    return Toolchain(architecture, cann.home, cann.version, set_env, directories, tools, has_stubs)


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


def _tool_directories(host: Host, home: str, architecture: str) -> tuple[str, ...]:
    directories = []
    for pattern in _TOOL_DIRECTORIES:
        directory = f"{home}/{pattern.format(arch=architecture)}"
        if host.names(directory):
            directories.append(directory)
    return tuple(directories)


def _find_set_env(host: Host, cann: Cann, architecture: str) -> str | None:
    # The set_env.sh beside `latest` sets up that release, and no other.
    if cann.set_env and cann.home.endswith("/latest"):
        return cann.set_env
    return _find_file(host, [cann.home, f"{cann.home}/{architecture}-linux/script"], "set_env.sh")


def _find_file(host: Host, directories: Iterable[str], name: str) -> str | None:
    for directory in directories:
        path = f"{directory}/{name}"
        if os.path.isfile(host.outside(path)):
            return path
    return None
