"""Which operator packages a server has installed: operators.json, and the operators.sh that is generated from it."""

from __future__ import annotations

import json
import posixpath
from dataclasses import asdict, dataclass
from typing import Any, Mapping, Sequence

from ..errors import AscendError
from ..host import Host
from .scripts import checked_directory, operators_script
from .vendor_directory import VendorDirectory, checked_operator_dir, is_intact, split_operators_path

RECORDS_NAME = "operators.json"
SCRIPT_NAME = "operators.sh"
_FORMAT = 1


@dataclass(frozen=True)
class Record:
    """One installed package. `version` identifies its sources and options, and CANN finds its operators in `path`."""

    version: str
    path: str
    priority: int

    @property
    def directory(self) -> VendorDirectory:
        return split_operators_path(self.path)[0]

    @property
    def release(self) -> str:
        return split_operators_path(self.path)[1]

    def has_its_files(self, host: Host) -> bool:
        return is_intact(host.outside(self.directory.release(self.release)))


def installed_operators(host: Host, config_dir: str) -> dict[str, dict[str, Any]]:
    """Each vendor's `version`, `path`, `priority` and `intact`, the highest priority first. Raises AscendError.

    `intact` is false if an installed file is missing or changed, or if operators.sh is not as it was written.
    """
    records = read_records(host, config_dir)
    files_are_current = _files_are_current(host, config_dir, records)
    operators = {}
    for vendor, record in _by_priority(records):
        operators[vendor] = dict(asdict(record), intact=files_are_current and record.has_its_files(host))
    return operators


def discover_operators(
    host: Host, config_dir: str, operator_dir: str, vendors: Sequence[str], prune: bool
) -> dict[str, Any]:
    """What the planner needs to know about these vendors. Its class OperatorServer describes the keys."""
    config_dir = checked_directory(config_dir, "ascend_config_dir")
    operator_dir = checked_operator_dir(operator_dir)
    records = read_records(host, config_dir)
    installed = {}
    present = []
    needs_cleanup = []
    built = {}
    for vendor in vendors:
        directory = VendorDirectory(operator_dir, vendor)
        record = records.get(vendor)
        if record and record.has_its_files(host):
            installed[vendor] = asdict(record)
        if record or directory.own_entries(host):
            present.append(vendor)
        if releases_to_remove(host, directory, record, prune):
            needs_cleanup.append(vendor)
        last_build = directory.last_build(host)
        if last_build:
            built[vendor] = last_build.release
    return {
        "config_dir": config_dir,
        "operator_dir": operator_dir,
        "files_are_current": _files_are_current(host, config_dir, records),
        "installed": installed,
        "present": present,
        "needs_cleanup": needs_cleanup,
        "built": built,
    }


def releases_to_remove(host: Host, directory: VendorDirectory, record: Record | None, prune: bool) -> list[str]:
    """What killed installs left. Older releases are removed only with `prune`: a running job may still load them."""
    names = []
    for name in directory.releases(host):
        if record and name == record.release:
            continue
        if prune or not directory.is_complete(host, name):
            names.append(name)
    return names


def read_records(host: Host, config_dir: str) -> dict[str, Record]:
    """The content of operators.json, by vendor."""
    path = posixpath.join(config_dir, RECORDS_NAME)
    text = host.read(path)
    if text is None:
        if RECORDS_NAME in host.names(config_dir):
            raise AscendError(f"{path} cannot be read. Run with become.")
        return {}
    try:
        return _parse_records(text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise AscendError(
            f"{path} is damaged. Remove it, and run kernel_build with every package in ascend_operators."
        ) from None


def record_files(config_dir: str, records: Mapping[str, Record]) -> dict[str, str | None]:
    """The text of both files by path, or None if they should not exist.

    The script is last, so that jobs see a change only after everything else has worked.
    """
    records_path = posixpath.join(config_dir, RECORDS_NAME)
    script_path = posixpath.join(config_dir, SCRIPT_NAME)
    if not records:
        return {records_path: None, script_path: None}
    operators = {}
    paths = []
    for vendor, record in _by_priority(records):
        operators[vendor] = asdict(record)
        paths.append(record.path)
    return {
        records_path: json.dumps({"format": _FORMAT, "operators": operators}, indent=2) + "\n",
        script_path: operators_script(paths),
    }


def _parse_records(text: str) -> dict[str, Record]:
    content = json.loads(text)
    if content["format"] != _FORMAT:
        raise ValueError("unknown format")
    records = {}
    for vendor, values in content["operators"].items():
        record = Record(**values)
        # The path decides what is removed later, so it must be one that we made for this vendor.
        if not isinstance(record.version, str) or type(record.priority) is not int or record.directory.vendor != vendor:
            raise ValueError(vendor)
        records[vendor] = record
    return records


def _files_are_current(host: Host, config_dir: str, records: Mapping[str, Record]) -> bool:
    return all(host.read(path) == text for path, text in record_files(config_dir, records).items())


def _by_priority(records: Mapping[str, Record]) -> list[tuple[str, Record]]:
    return sorted(records.items(), key=lambda item: (-item[1].priority, item[0]))
