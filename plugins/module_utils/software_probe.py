"""Prints the versions in a job's environment as one line of JSON. It imports none of the packages that it reads.

The job's own Python runs this as a single text, also inside a container.
Its arguments are the directories in which CANN may be installed, in the order in which run.sh searches them.
"""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import json
import os
import re
import sys
from functools import lru_cache

from .cann import find_cann, version_in

# The version of something that is installed, but does not tell it.
UNKNOWN = "unknown"
_PACKAGES = ("torch", "torch_npu", "vllm", "vllm_ascend", "mindspore", "mindie_llm", "sglang")


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(65536)
    except OSError:
        return ""


@lru_cache(maxsize=None)
def names(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def find(patterns: list[str], key: str) -> str | None:
    """The value in the first of these files that has a line `key=value` or `key : value`."""
    for pattern in patterns:
        for path in sorted(glob.glob(pattern)):
            match = re.search(rf"""(?mi)^[ \t]*{key}[ \t]*[=:][ \t]*['"]?([\w.+-]{{1,80}})""", read(path))
            if match:
                return match[1]
    return None


def say(key: str, text: str = "") -> None:
    """As npuops_say in templates/launch/inside.sh.j2."""
    sys.stdout.write(f"\nnpuops-inside: {key} {text}\n")


def package_version(name: str) -> str | None:
    return declared_version(name) or (UNKNOWN if package_directory(name) else None)


def declared_version(name: str) -> str | None:
    """From the first metadata on the path, which is also where import looks first."""
    files = [f"{glob.escape(path)}/{file}" for path in metadata(name) for file in ("METADATA", "PKG-INFO")]
    return find(files, "Version")


def metadata(name: str) -> list[str]:
    """The package's .dist-info and .egg-info directories."""
    found = []
    for directory in sys.path:
        for entry in sorted(names(directory)):
            stem, _dot, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info") and re.split("-(?=[0-9])", stem)[0].replace("-", "_") == name:
                found.append(os.path.join(directory, entry))
    return found


def triton_files() -> str | None:
    """Where two packages have installed the directory `triton`: whether triton-ascend's files are still `whole`."""
    own = metadata("triton_ascend")
    if not own or not metadata("triton"):
        return None
    import base64
    import hashlib

    # This is the file in which the two clash.
    name = "backends/compiler.py"
    with contextlib.suppress(OSError), open(f"{package_directory('triton')}/{name}", "rb") as file:
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest()).decode().rstrip("=")
        with open(f"{own[0]}/RECORD", encoding="utf-8", errors="replace") as record:
            if f"triton/{name},sha256={digest}," in record.read():
                return "whole"
    return "replaced"


def package_directory(name: str) -> str | None:
    """This also finds an editable install, and runs none of the package's code."""
    spec = importlib.util.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin and spec.has_location else None


def home_of(variable: str, below: str, bases: list[str], part: str) -> str | None:
    """Where the variable points, or else where run.sh would find it. The result is escaped for glob."""
    if os.environ.get(variable):
        return glob.escape(os.path.join(os.environ[variable], below))
    homes = (os.path.join(base, part) for base in bases)
    return next((glob.escape(home) for home in homes if os.path.isdir(home)), None)


def cann_home(bases: list[str]) -> str | None:
    """The CANN that the job's environment has loaded, or else the one that run.sh would load."""
    for variable, below in (("ASCEND_HOME_PATH", ""), ("ASCEND_TOOLKIT_HOME", ""), ("ASCEND_OPP_PATH", "..")):
        if os.environ.get(variable):
            return os.path.join(os.environ[variable], below)
    return next((cann.home for cann in find_cann(bases, read, names)), None)


def cann_versions(home: str | None) -> dict[str, str | None]:
    if not home:
        return {}
    return {
        "cann": version_in(home, read) or (UNKNOWN if os.path.exists(home) else None),
        "cann_ops": find([f"{glob.escape(home)}/*-linux/ascend_ops_install.info"], "version"),
        "hccl": find([f"{glob.escape(home)}/share/info/hccl/version.info"], "Version"),
    }


def read_versions(bases: list[str]) -> dict[str, str]:
    found = {name: package_version(name) for name in _PACKAGES}
    found.update(cann_versions(cann_home(bases)), python="{}.{}.{}".format(*sys.version_info))
    # ATB_HOME_PATH ends in atb/cxx_abi_N.
    atb = home_of("ATB_HOME_PATH", "../..", bases, "nnal/atb/latest")
    if atb:
        found["nnal"] = find([f"{atb}/version.info"], "Ascend-cann-atb") or UNKNOWN
    mindie = home_of("MIES_INSTALL_PATH", "", bases, "mindie/latest/mindie-service")
    from_wheel = found.pop("mindie_llm")
    found["mindie"] = (find([f"{mindie}/version.info"], "Ascend-mindie") if mindie else None) or from_wheel
    plugin = package_directory("vllm_ascend")
    if plugin:
        found["vllm_ascend_chip"] = find([f"{glob.escape(plugin)}/_build_info.py"], "__device_type__")
    found["triton_files"] = triton_files()
    return {name: version for name, version in found.items() if version}


if __name__ == "__main__":
    # With -c, the path starts with the working directory, which a launcher's path does not.
    say("versions", json.dumps(read_versions(sys.argv[1:])))
