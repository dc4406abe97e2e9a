"""Brings a server's operator packages to their desired state. One vendor's failure does not stop the others."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import dataclass, replace
from typing import Any, Sequence

from ..errors import AscendError
from ..host import Host
from ..packing import file_checksum
from .directories import locked, refusal_of, rehearse_lock, remove, share, under_plain_name
from .logged_command import LoggedCommand, failure, log_end
from .records import Record, has_its_files, read_records, record_files, unwanted_releases
from .scripts import operators_script, write_files
from .toolchain import find_toolchain
from .vendor_directory import SET_ASIDE, VendorDirectory, write_manifest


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
                rehearse_lock(self.host.outside(self.operator_dir))
            return self._apply(packages, absent)
        with locked(self.host.outside(self.operator_dir)):
            return self._apply(packages, absent)

    def _apply(self, packages: Sequence[Package], absent: Sequence[str]) -> dict[str, Any]:
        before = read_records(self.host, self.config_dir)
        after = {vendor: record for vendor, record in before.items() if vendor not in absent}
        failures, placed = {}, []
        for package in packages:
            directory = VendorDirectory(self.operator_dir, package.vendor)
            record = Record(package.version, directory.operators(package.release), package.priority)
            try:
                if not has_its_files(self.host, record):
                    self._install(directory, package)
                    placed.append(directory.release(package.release))
                after[package.vendor] = record
            except AscendError as error:
                failures[package.vendor] = str(error)
            except OSError as error:
                failures[package.vendor] = refusal_of(error)
        result = write_files(self.host, record_files(self.config_dir, after), self.check_mode, self.diff_mode)
        removed = [path for vendor in absent for path in self._remove_vendor(vendor, before.get(vendor))]
        for package in packages:
            directory = VendorDirectory(self.operator_dir, package.vendor)
            prune = self.prune and package.vendor not in failures
            removed += self._remove(
                directory, unwanted_releases(self.host, directory, after.get(package.vendor), prune)
            )
        if self.diff_mode and (placed or removed):
            lists = {
                side: "".join(f"{path}\n" for path in paths) for side, paths in (("before", removed), ("after", placed))
            }
            result["diff"].append(dict(lists, before_header="removed", after_header="installed"))
        return dict(result, changed=result["changed"] or bool(placed or removed), failures=failures)

    def _install(self, directory: VendorDirectory, package: Package) -> None:
        if self.check_mode:
            return
        if package.file is None or package.checksum is None:
            raise AscendError("Its files have changed since the server was surveyed. Run again.")
        install_release(self.host, directory, package.release, package.file, package.checksum, self.timeout)

    def _remove_vendor(self, vendor: str, record: Record | None) -> list[str]:
        removed = []
        for directory in dict.fromkeys(
            [VendorDirectory(self.operator_dir, vendor), *(record.place[:1] if record else ())]
        ):
            own = directory.own_entries(self.host)
            removed += self._remove(directory, own)
            if own and not self.check_mode:
                with contextlib.suppress(OSError):
                    os.rmdir(self.host.outside(directory.path))
        return removed

    def _remove(self, directory: VendorDirectory, names: list[str]) -> list[str]:
        if not self.check_mode:
            for name in names:
                remove(os.path.join(self.host.outside(directory.path), name))
        return [f"{directory.path}/{name}" for name in names]


def install_release(
    host: Host, directory: VendorDirectory, release: str, package: str, checksum: str, timeout: float
) -> None:
    """`package` is a file that the controller sent. A failure leaves the release's directory as it was."""
    if file_checksum(package) != checksum:
        raise AscendError("The package was damaged on its way to the server. Run again.")
    target = host.outside(directory.release(release))
    damaged = target + SET_ASIDE
    remove(damaged)
    if os.path.lexists(target):
        os.rename(target, damaged)
    try:
        with under_plain_name(target) as work:
            _run_installer(host, directory, package, work, timeout)
            _correct_set_env(os.path.join(work, "vendors", directory.vendor), directory.operators(release))
            share(work)
        write_manifest(target)
    except BaseException:
        remove(target)
        if os.path.lexists(damaged):
            os.rename(damaged, target)
        raise
    remove(damaged)


def _run_installer(host: Host, directory: VendorDirectory, package: str, work: str, timeout: float) -> None:
    # The package's own name and directory go through a shell without quotes too, and /tmp may forbid running programs.
    scratch, log = os.path.join(work, "unpacked"), host.outside(directory.install_log)
    os.mkdir(scratch)
    shutil.copyfile(package, os.path.join(scratch, "package.run"))
    remove(log)
    start, flag = ["bash", "./package.run", "--quiet"], f"--install-path={work}"
    command = LoggedCommand([*start, flag], scratch, log, timeout, find_toolchain(host).setup, (), {"TMPDIR": scratch})
    problem = command.run(host)
    if problem and _wants_separator(log):
        problem = replace(command, argv=[*start, "--", "--quiet", flag]).run(host)
    remove(scratch)
    problem = problem or _flaw(os.path.join(work, "vendors"), directory.vendor, log)
    if problem:
        raise failure(f"The installer {problem}", log, directory.install_log)


def _wants_separator(log: str) -> bool:
    """Stock makeself hands flags to the installer only after `--`, which Huawei's own makeself refuses."""
    with open(log, "rb") as file:
        return b"Unrecognized flag" in file.read(8192)


def _flaw(vendors: str, vendor: str, log: str) -> str | None:
    if "SUCCESS" not in (line.strip() for line in log_end(log)):
        return "exited 0, but did not end with SUCCESS"
    found = sorted(os.listdir(vendors)) if os.path.isdir(vendors) else []
    if found and vendor not in found:
        return f"is for the vendor {', '.join(found)}; use that name in ascend_operators"
    files = (name for _parent, _directories, names in os.walk(os.path.join(vendors, vendor)) for name in names)
    return None if any(name != "set_env.bash" for name in files) else "exited 0, but installed no operator"


def _correct_set_env(installed: str, operators_path: str) -> None:
    """The installer's script names the directory under the root prefix, or under its passing name."""
    path = os.path.join(installed, "bin", "set_env.bash")
    if os.path.lexists(path):
        os.chmod(os.path.dirname(path), 0o755)
        os.unlink(path)
        with open(path, "w", encoding="utf-8") as file:
            file.write(operators_script([operators_path]))
