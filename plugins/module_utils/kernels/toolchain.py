"""Finds CANN, and the programs that an Ascend C build runs."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from typing import Iterator, Mapping

from ..errors import UnreadableError
from ..host import Host
from ..installation import Installation, parse_info

CANN_TOOLS = ("bisheng", "ccec", "ld.lld")
SYSTEM_TOOLS = ("ar", "make", "ccache")
SANITIZER_STUBS = "tools/mssanitizer/lib64"

_USUAL_BASE = "/usr/local/Ascend"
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
    """`setup` is CANN's set_env.sh. `tools` has every name, with None for a program that was not found."""

    architecture: str
    home: str | None
    version: str | None
    setup: str | None
    directories: tuple[str, ...]
    tools: Mapping[str, str | None]
    has_sanitizer_stubs: bool


def find_toolchain(host: Host) -> Toolchain:
    architecture = (host.read("/proc/sys/kernel/arch") or "").strip() or os.uname().machine
    homes = (home for home in _homes(host) if _version(host, home) or _directories(host, home, architecture))
    home = next(homes, None)
    directories = _directories(host, home, architecture) if home else ()
    tools = {name: _first(host, (f"{directory}/{name}" for directory in directories)) for name in CANN_TOOLS}
    tools.update({name: host.find_tool(name) for name in SYSTEM_TOOLS})
    if home is None:
        return Toolchain(architecture, None, None, None, (), tools, False)
    # The set_env.sh beside `latest` sets up that release, and no other.
    beside = [posixpath.dirname(home)] if home.endswith("/latest") else []
    setup = _first(
        host, (f"{directory}/set_env.sh" for directory in (*beside, home, f"{home}/{architecture}-linux/script"))
    )
    stubs = bool(host.names(f"{home}/{SANITIZER_STUBS}"))
    return Toolchain(architecture, home, _version(host, home), setup, directories, tools, stubs)


def shadowing_linker(host: Host, toolchain: Toolchain) -> str | None:
    """The ld.lld that PATH offers, if it cannot link kernels. CANN prefers PATH's to its own."""
    directories = filter(os.path.isabs, host.environ.get("PATH", "").split(os.pathsep))
    on_path, own = _first(host, (f"{directory}/ld.lld" for directory in directories)), toolchain.tools["ld.lld"]
    if on_path is None or own is None or host.resolve(on_path) == host.resolve(own):
        return None
    try:
        # ld.lld is a link to a driver that goes by its name, and a root prefix makes us follow links.
        return (
            on_path if "unknown emulation" in host.run([on_path, "-flavor", "gnu", "-m", "aicorelinux"]).text else None
        )
    except UnreadableError:
        return on_path


def _homes(host: Host) -> Iterator[str]:
    beside_driver = posixpath.dirname(posixpath.dirname(Installation(host).tools))
    bases = list(dict.fromkeys([beside_driver, _USUAL_BASE]))
    for base in bases:
        yield from (f"{base}/cann", f"{base}/ascend-toolkit/latest")
    for base in bases:
        releases = [name for name in host.names(f"{base}/ascend-toolkit") if name[0].isdecimal()]
        releases.sort(key=lambda name: [int(number) for number in re.findall("[0-9]+", name)], reverse=True)
        yield from (f"{base}/ascend-toolkit/{name}" for name in releases)


def _version(host: Host, home: str) -> str | None:
    texts = (host.read(f"{home}/{arch}-linux/ascend_toolkit_install.info") for arch in ("aarch64", "x86_64"))
    return next(filter(None, (parse_info(text or "").get("version") for text in texts)), None)


def _directories(host: Host, home: str, architecture: str) -> tuple[str, ...]:
    directories = (f"{home}/{directory.format(arch=architecture)}" for directory in _TOOL_DIRECTORIES)
    return tuple(directory for directory in directories if host.names(directory))


def _first(host: Host, paths: Iterator[str]) -> str | None:
    return next((path for path in paths if os.path.isfile(host.outside(path))), None)
