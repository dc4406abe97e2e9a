"""What a server holds of the declared operator packages."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, Sequence

from ..host import Host
from .building import last_build
from .records import files_are_current, has_its_files, read_records, unwanted_releases
from .scripts import checked_directory
from .vendor_directory import VendorDirectory, checked_operator_dir


def survey(host: Host, config_dir: str, operator_dir: str, vendors: Sequence[str], prune: bool) -> dict[str, Any]:
    config_dir, operator_dir = checked_directory(config_dir, "ascend_config_dir"), checked_operator_dir(operator_dir)
    records = read_records(host, config_dir)
    directories = [VendorDirectory(operator_dir, vendor) for vendor in vendors]
    builds = {directory.vendor: last_build(host, directory) for directory in directories}
    declared = {vendor: record for vendor, record in records.items() if vendor in vendors}
    return {
        "config_dir": config_dir,
        "operator_dir": operator_dir,
        "files_are_current": files_are_current(host, config_dir, records),
        "installed": {vendor: asdict(record) for vendor, record in declared.items() if has_its_files(host, record)},
        "present": [
            directory.vendor for directory in directories if directory.vendor in records or directory.own_entries(host)
        ],
        "untidy": [one.vendor for one in directories if unwanted_releases(host, one, records.get(one.vendor), prune)],
        "built": {vendor: build[0] for vendor, build in builds.items() if build},
    }
