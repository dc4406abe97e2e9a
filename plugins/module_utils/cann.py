"""Finds CANN on a server. It is also part of a text that runs on its own, in a job's Python."""

from __future__ import annotations

import re
from typing import Callable, NamedTuple, Sequence

DEFAULT_DIRECTORY = "/usr/local/Ascend"
# CANN 8.5 moved from ascend-toolkit to cann. NNAE and NNRT are runtimes, without the compilers.
TOOLKITS = ("cann", "ascend-toolkit")
# run.sh and the all-reduce test source the first set_env.sh in these directories.
CANN_PACKAGES = (*TOOLKITS, "nnae", "nnrt")

_ARCHITECTURES = ("aarch64", "x86_64", "arm64")
_RECORDS = (
    *(f"{arch}-linux/ascend_{package}_install.info" for package in ("toolkit", "nnrt") for arch in _ARCHITECTURES),
    "ascend_nnae_install.info",
    "ascend_nnrt_install.info",
)


class Cann(NamedTuple):
    """One installed package. `set_env` is the script in the package's own directory, if there is one."""

    package: str
    home: str
    version: str | None
    set_env: str | None


def find_cann(bases: Sequence[str], read: Callable[[str], str | None], names: Callable[[str], list[str]]) -> list[Cann]:
    """The packages in these directories. The first is the one that a job gets. `read` and `names` are as in Host."""
    found = []
    for base in bases:
        for package in CANN_PACKAGES:
            directory = f"{base}/{package}"
            entries = names(directory)
            set_env = f"{directory}/set_env.sh" if "set_env.sh" in entries else None
            releases = sorted((name for name in entries if name[0].isdecimal()), key=_numbers, reverse=True)
            homes = [directory] if package == "cann" else [f"{directory}/{name}" for name in ("latest", *releases)]
            for home in homes:
                version = version_in(home, read)
                if version or names(home):
                    found.append(Cann(package, home, version, set_env))
                    break
    # An uninstaller may leave a directory behind.
    return sorted(found, key=lambda cann: 0 if cann.set_env else 1 if cann.version else 2)


def version_in(home: str, read: Callable[[str], str | None]) -> str | None:
    for record in _RECORDS:
        version = parse_info(read(f"{home}/{record}") or "").get("version")
        if version:
            return version
    return None


def parse_info(text: str) -> dict[str, str]:
    """The `key=value` lines of Huawei's .info files."""
    info = {}
    for line in text.splitlines():
        key, sign, value = line.partition("=")
        if sign:
            info[key.strip()] = value.strip()
    return info


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", name)]
