"""One vendor's directory on a server.

OPERATOR_DIR/VENDOR/
    RELEASE/                one installed package, so that a new one never touches the one in use
        npuops-files.json   the manifest: a checksum of each installed file
        vendors/VENDOR/     the operators
    last-build/             package.run, package.json and build.log, if this server built a package
    last-install.log
"""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import AscendError
from ..host import Host
from ..packing import file_checksum
from .scripts import checked_directory

VENDOR_NAME = "[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
PACKAGE_NAME = "package.run"
# A damaged release has this suffix while it is installed again.
DAMAGED_SUFFIX = ".damaged"

_RELEASE = "[0-9a-f]{16}"
_MANIFEST = "npuops-files.json"
_BUILD = "last-build"
_BUILD_RECORD = "package.json"
_INSTALL_LOG = "last-install.log"


class BuiltPackage(NamedTuple):
    release: str
    checksum: str


@dataclass(frozen=True)
class VendorDirectory:
    """The paths in that directory, without the root prefix."""

    operator_dir: str
    vendor: str

    @property
    def path(self) -> str:
        return f"{self.operator_dir.rstrip('/')}/{self.vendor}"

    @property
    def build(self) -> str:
        return f"{self.path}/{_BUILD}"

    @property
    def install_log(self) -> str:
        return f"{self.path}/{_INSTALL_LOG}"

    def release(self, release: str) -> str:
        """What the installer gets as --install-path."""
        return f"{self.path}/{release}"

    def operators(self, release: str) -> str:
        """What CANN gets in ASCEND_CUSTOM_OPP_PATH."""
        return f"{self.release(release)}/vendors/{self.vendor}"

    def releases(self, host: Host) -> list[str]:
        """The names of all releases, complete or not."""
        pattern = rf"{_RELEASE}({re.escape(DAMAGED_SUFFIX)})?"
        return [name for name in host.names(self.path) if re.fullmatch(pattern, name)]

    def is_complete(self, host: Host, release: str) -> bool:
        """Whether an install ran to its last step, which writes the manifest."""
        if release.endswith(DAMAGED_SUFFIX):
            return False
        return os.path.exists(os.path.join(host.outside(self.release(release)), _MANIFEST))

    def own_entries(self, host: Host) -> list[str]:
        """The names that we created in the directory. Nothing else may be removed."""
        others = [name for name in host.names(self.path) if name in (_BUILD, _INSTALL_LOG)]
        return self.releases(host) + others

    def last_build(self, host: Host) -> BuiltPackage | None:
        """The package that was last built here, if it is still intact."""
        try:
            record = json.loads(host.read(f"{self.build}/{_BUILD_RECORD}") or "")
            if file_checksum(host.outside(f"{self.build}/{PACKAGE_NAME}")) != record["checksum"]:
                return None
            return BuiltPackage(str(record["release"]), record["checksum"])
        except (OSError, ValueError, LookupError, TypeError):
            return None


def split_operators_path(path: str) -> tuple[VendorDirectory, str]:
    """The reverse of VendorDirectory.operators: the directory and the release. Raises ValueError for other paths."""
    match = re.fullmatch(rf"(/.*|)/({VENDOR_NAME})/({_RELEASE})/vendors/\2", path)
    if not match:
        raise ValueError(path)
    operator_dir, vendor, release = match.groups()
    return VendorDirectory(operator_dir or "/", vendor), release


def checked_operator_dir(path: str) -> str:
    """Normalizes ascend_operator_dir, and refuses a directory that a search path cannot contain."""
    if re.search("[:;]", path):
        raise AscendError(
            f"ascend_operator_dir is {path[:80]!r}, but a colon or a semicolon would split it in a search path. "
            "Choose another directory."
        )
    return checked_directory(path, "ascend_operator_dir")


def record_build(build_dir: str, release: str) -> str:
    """Records which release the package in `build_dir` is, and returns the package's checksum."""
    checksum = file_checksum(os.path.join(build_dir, PACKAGE_NAME))
    with open(os.path.join(build_dir, _BUILD_RECORD), "w", encoding="utf-8") as file:
        json.dump({"release": release, "checksum": checksum}, file)
    return checksum


def write_manifest(release_dir: str) -> None:
    """Records every file of a release, for is_intact."""
    fingerprints = {}
    for parent, _directories, names in os.walk(release_dir):
        for name in names:
            path = os.path.join(parent, name)
            fingerprints[os.path.relpath(path, release_dir)] = _fingerprint(path)
    with open(os.path.join(release_dir, _MANIFEST), "w", encoding="utf-8") as file:
        json.dump(fingerprints, file, indent=0, sort_keys=True)
        os.fchmod(file.fileno(), 0o644)


def is_intact(release_dir: str) -> bool:
    """Whether every file of the manifest is unchanged. Extra files are allowed: Python leaves its caches there."""
    try:
        with open(os.path.join(release_dir, _MANIFEST), encoding="utf-8") as file:
            manifest = json.load(file)
        return all(_fingerprint(os.path.join(release_dir, name)) == expected for name, expected in manifest.items())
    except (OSError, ValueError, AttributeError):
        return False


def _fingerprint(path: str) -> str:
    if os.path.islink(path):
        return f"link to {os.readlink(path)}"
    return file_checksum(path)
