"""Brings a server's operator packages to their wanted state. One vendor's failure does not stop the others."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from typing import Any, Sequence

from ..errors import AscendError
from ..host import Host
from . import folders
from .installer import install_release
from .records import Record, has_its_files, read_records, record_files, unwanted_releases
from .scripts import write_files
from .vendor_folder import VendorFolder


@dataclass(frozen=True)
class Package:
    """`file` is what the controller sent, if the server lacked the release."""

    vendor: str
    version: str
    release: str
    priority: int
    file: str | None = None
    checksum: str | None = None


@dataclass(frozen=True)
class Installing:
    host: Host
    config_dir: str
    operator_dir: str
    timeout: float
    prune: bool
    check_mode: bool
    diff_mode: bool

    def apply(self, packages: Sequence[Package], absent: Sequence[str]) -> dict[str, Any]:
        """Returns `changed`, `diff`, and `failures` by vendor."""
        if self.check_mode:
            if packages:
                folders.rehearse_lock(self.host.outside(self.operator_dir))
            return self._apply(packages, absent)
        with folders.locked(self.host.outside(self.operator_dir)):
            return self._apply(packages, absent)

    def _apply(self, packages: Sequence[Package], absent: Sequence[str]) -> dict[str, Any]:
        before = read_records(self.host, self.config_dir)
        after = {vendor: record for vendor, record in before.items() if vendor not in absent}
        failures, placed = {}, []
        for package in packages:
            folder = VendorFolder(self.operator_dir, package.vendor)
            record = Record(package.version, folder.operators(package.release), package.priority)
            try:
                if not has_its_files(self.host, record):
                    self._install(folder, package)
                    placed.append(folder.release(package.release))
                after[package.vendor] = record
            except AscendError as error:
                failures[package.vendor] = str(error)
            except OSError as error:
                failures[package.vendor] = folders.refusal_of(error)
        result = write_files(self.host, record_files(self.config_dir, after), self.check_mode, self.diff_mode)
        removed = [path for vendor in absent for path in self._remove_vendor(vendor, before.get(vendor))]
        for package in packages:
            folder = VendorFolder(self.operator_dir, package.vendor)
            prune = self.prune and package.vendor not in failures
            removed += self._remove(folder, unwanted_releases(self.host, folder, after.get(package.vendor), prune))
        if self.diff_mode and (placed or removed):
            lists = {
                side: "".join(f"{path}\n" for path in paths) for side, paths in (("before", removed), ("after", placed))
            }
            result["diff"].append(dict(lists, before_header="removed", after_header="installed"))
        return dict(result, changed=result["changed"] or bool(placed or removed), failures=failures)

    def _install(self, folder: VendorFolder, package: Package) -> None:
        if self.check_mode:
            return
        if package.file is None or package.checksum is None:
            raise AscendError("Its files have changed since the server was surveyed. Run again.")
        install_release(self.host, folder, package.release, package.file, package.checksum, self.timeout)

    def _remove_vendor(self, vendor: str, record: Record | None) -> list[str]:
        removed = []
        for folder in dict.fromkeys([VendorFolder(self.operator_dir, vendor), *(record.place[:1] if record else ())]):
            own = folder.own_entries(self.host)
            removed += self._remove(folder, own)
            if own and not self.check_mode:
                with contextlib.suppress(OSError):
                    os.rmdir(self.host.outside(folder.path))
        return removed

    def _remove(self, folder: VendorFolder, names: list[str]) -> list[str]:
        if not self.check_mode:
            for name in names:
                folders.remove(os.path.join(self.host.outside(folder.path), name))
        return [f"{folder.path}/{name}" for name in names]
