"""The checksums of what an installer put in place, by which damage is found later."""

from __future__ import annotations

import json
import os

from ..packing import file_checksum

_NAME = "npuops-files.json"


def write_manifest(folder: str) -> None:
    paths = (os.path.join(parent, name) for parent, _folders, names in os.walk(folder) for name in names)
    checksums = {os.path.relpath(path, folder): _fingerprint(path) for path in paths}
    with open(os.path.join(folder, _NAME), "w", encoding="utf-8") as file:
        json.dump(checksums, file, indent=0, sort_keys=True)
        os.fchmod(file.fileno(), 0o644)


def has_manifest(folder: str) -> bool:
    """Writing it is an install's last step."""
    return os.path.exists(os.path.join(folder, _NAME))


def is_intact(folder: str) -> bool:
    """Further files do no harm: Python leaves its caches beside an operator's sources."""
    try:
        with open(os.path.join(folder, _NAME), encoding="utf-8") as file:
            checksums = json.load(file)
        return all(_fingerprint(os.path.join(folder, name)) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError, AttributeError):
        return False


def _fingerprint(path: str) -> str:
    return f"link to {os.readlink(path)}" if os.path.islink(path) else file_checksum(path)
