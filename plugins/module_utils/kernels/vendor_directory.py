"""Where one vendor's releases, logs and last build lie on a server."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass

from ..errors import AscendError
from ..host import Host
from ..packing import file_checksum
from .scripts import checked_directory

VENDOR_NAME = "[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# Ends the name of a damaged release while it is installed anew.
SET_ASIDE = ".damaged"
_RELEASE = "[0-9a-f]{16}"
_BUILD, _INSTALL_LOG = "last-build", "last-install.log"


@dataclass(frozen=True)
class VendorDirectory:
    """A release is one package, installed under its own name. So a new one never touches the one in use."""

    operator_dir: str
    vendor: str

    @classmethod
    def of(cls, operators_path: str) -> tuple[VendorDirectory, str] | None:
        """The directory and the release that `operators` made a path from; None for any other path."""
        match = re.fullmatch(rf"(/.*|)/({VENDOR_NAME})/({_RELEASE})/vendors/\2", operators_path)
        return (cls(match[1] or "/", match[2]), match[3]) if match else None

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
        """Also the unfinished ones."""
        return [name for name in host.names(self.path) if re.fullmatch(rf"{_RELEASE}({re.escape(SET_ASIDE)})?", name)]

    def unwanted(self, host: Host, in_use: str | None, prune: bool) -> list[str]:
        """What a killed install left; with `prune`, the older releases too, from which a running job may still load."""
        others = (name for name in self.releases(host) if name != in_use)
        return [name for name in others if prune or name.endswith(SET_ASIDE) or not self._is_finished(host, name)]

    def _is_finished(self, host: Host, release: str) -> bool:
        return has_manifest(host.outside(self.release(release)))

    def own_entries(self, host: Host) -> list[str]:
        """Whatever else is in the directory is not ours to remove."""
        return [*self.releases(host), *(name for name in host.names(self.path) if name in (_BUILD, _INSTALL_LOG))]


def checked_operator_dir(path: str) -> str:
    if re.search("[:;]", path):
        raise AscendError(
            f"ascend_operator_dir is {path[:80]!r}, but a colon or a semicolon would split it in a search path. "
            "Choose another directory."
        )
    return checked_directory(path, "ascend_operator_dir")


_NAME = "npuops-files.json"


def write_manifest(directory: str) -> None:
    paths = (os.path.join(parent, name) for parent, _directories, names in os.walk(directory) for name in names)
    checksums = {os.path.relpath(path, directory): _fingerprint(path) for path in paths}
    with open(os.path.join(directory, _NAME), "w", encoding="utf-8") as file:
        json.dump(checksums, file, indent=0, sort_keys=True)
        os.fchmod(file.fileno(), 0o644)


def has_manifest(directory: str) -> bool:
    """Writing it is an install's last step."""
    return os.path.exists(os.path.join(directory, _NAME))


def is_intact(directory: str) -> bool:
    """Further files do no harm: Python leaves its caches beside an operator's sources."""
    try:
        with open(os.path.join(directory, _NAME), encoding="utf-8") as file:
            checksums = json.load(file)
        return all(_fingerprint(os.path.join(directory, name)) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError, AttributeError):
        return False


def _fingerprint(path: str) -> str:
    return f"link to {os.readlink(path)}" if os.path.islink(path) else file_checksum(path)
