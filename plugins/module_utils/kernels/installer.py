"""Runs a .run package into a release's own folder."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace

from ..errors import AscendError
from ..host import Host
from ..packing import file_checksum
from . import folders
from .logged_command import LoggedCommand, failure, log_end
from .manifest import write_manifest
from .operators_script import operators_script
from .toolchain import find_toolchain
from .vendor_folder import SET_ASIDE, VendorFolder


def install_release(
    host: Host, folder: VendorFolder, release: str, package: str, checksum: str, timeout: float
) -> None:
    """`package` is a file that the controller sent. A failure leaves the release's folder as it was."""
    if file_checksum(package) != checksum:
        raise AscendError("The package was damaged on its way to the server. Run again.")
    target = host.outside(folder.release(release))
    damaged = target + SET_ASIDE
    folders.remove(damaged)
    if os.path.lexists(target):
        os.rename(target, damaged)
    try:
        with folders.under_plain_name(target) as work:
            _run_installer(host, folder, package, work, timeout)
            _correct_set_env(os.path.join(work, "vendors", folder.vendor), folder.operators(release))
            folders.share(work)
        write_manifest(target)
    except BaseException:
        folders.remove(target)
        if os.path.lexists(damaged):
            os.rename(damaged, target)
        raise
    folders.remove(damaged)


def _run_installer(host: Host, folder: VendorFolder, package: str, work: str, timeout: float) -> None:
    # The package's own name and folder go through a shell without quotes too, and /tmp may forbid running programs.
    scratch, log = os.path.join(work, "unpacked"), host.outside(folder.install_log)
    os.mkdir(scratch)
    shutil.copyfile(package, os.path.join(scratch, "package.run"))
    folders.remove(log)
    start, flag = ["bash", "./package.run", "--quiet"], f"--install-path={work}"
    command = LoggedCommand([*start, flag], scratch, log, timeout, find_toolchain(host).setup, (), {"TMPDIR": scratch})
    problem = command.run(host)
    if problem and _wants_separator(log):
        problem = replace(command, argv=[*start, "--", "--quiet", flag]).run(host)
    folders.remove(scratch)
    problem = problem or _flaw(os.path.join(work, "vendors"), folder.vendor, log)
    if problem:
        raise failure(f"The installer {problem}", log, folder.install_log)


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
    files = (name for _parent, _folders, names in os.walk(os.path.join(vendors, vendor)) for name in names)
    return None if any(name != "set_env.bash" for name in files) else "exited 0, but installed no operator"


def _correct_set_env(installed: str, operators_path: str) -> None:
    """The installer's script names the folder under the root prefix, or under its passing name."""
    path = os.path.join(installed, "bin", "set_env.bash")
    if os.path.lexists(path):
        os.chmod(os.path.dirname(path), 0o755)
        os.unlink(path)
        with open(path, "w", encoding="utf-8") as file:
            file.write(operators_script([operators_path]))
