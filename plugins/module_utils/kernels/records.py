"""Which operator packages a server has installed: operators.json, and the operators.sh that follows from it."""

from __future__ import annotations

import json
import posixpath
from dataclasses import asdict, dataclass
from typing import Any, Mapping

from ..errors import AscendError
from ..host import Host
from .scripts import operators_script
from .vendor_directory import VendorDirectory, is_intact

RECORDS_NAME = "operators.json"
SCRIPT_NAME = "operators.sh"
_FORMAT = 1


@dataclass(frozen=True)
class Record:
    """`version` names the sources and options, or the ready package. `path` is the vendor's directory, for CANN."""

    version: str
    path: str
    priority: int

    @property
    def place(self) -> tuple[VendorDirectory, str]:
        """The vendor's directory, and the release in it."""
        place = VendorDirectory.of(self.path)
        if place is None:
            raise ValueError(self.path)
        return place


def installed_operators(host: Host, config_dir: str) -> dict[str, dict[str, Any]]:
    """Each vendor's `version`, `path`, `priority` and `intact`, the highest priority first. Raises AscendError.

    `intact` is false if an installed file is gone or altered, or operators.sh is not as it was written.
    """
    records = read_records(host, config_dir)
    findable = files_are_current(host, config_dir, records)
    return {
        vendor: dict(asdict(record), intact=findable and has_its_files(host, record))
        for vendor, record in _by_priority(records)
    }


def has_its_files(host: Host, record: Record) -> bool:
    directory, release = record.place
    return is_intact(host.outside(directory.release(release)))


def unwanted_releases(host: Host, directory: VendorDirectory, record: Record | None, prune: bool) -> list[str]:
    return directory.unwanted(host, record.place[1] if record else None, prune)


def read_records(host: Host, config_dir: str) -> dict[str, Record]:
    path = posixpath.join(config_dir, RECORDS_NAME)
    text = host.read(path)
    if text is None:
        if RECORDS_NAME in host.names(config_dir):
            raise AscendError(f"{path} cannot be read. Run with become.")
        return {}
    try:
        content = json.loads(text)
        records = {vendor: Record(**values) for vendor, values in content["operators"].items()}
        if content["format"] == _FORMAT and all(_is_sound(vendor, record) for vendor, record in records.items()):
            return records
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise AscendError(f"{path} is damaged. Remove it, and run kernel_build with every package in ascend_operators.")


def record_files(config_dir: str, records: Mapping[str, Record]) -> dict[str, str | None]:
    """Texts by path. The script is last, so that jobs see a change only when all else has worked."""
    paths = [posixpath.join(config_dir, name) for name in (RECORDS_NAME, SCRIPT_NAME)]
    if not records:
        return dict.fromkeys(paths)
    ordered = _by_priority(records)
    content = {"format": _FORMAT, "operators": {vendor: asdict(record) for vendor, record in ordered}}
    return dict(zip(paths, [json.dumps(content, indent=2) + "\n", operators_script([one.path for _, one in ordered])]))


def files_are_current(host: Host, config_dir: str, records: Mapping[str, Record]) -> bool:
    return all(host.read(path) == text for path, text in record_files(config_dir, records).items())


def _by_priority(records: Mapping[str, Record]) -> list[tuple[str, Record]]:
    return sorted(records.items(), key=lambda item: (-item[1].priority, item[0]))


def _is_sound(vendor: str, record: Record) -> bool:
    return isinstance(record.version, str) and type(record.priority) is int and record.place[0].vendor == vendor
