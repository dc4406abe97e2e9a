"""Tunes a server's kernel for HCCL, so that it lasts over a reboot and can be undone."""

from __future__ import annotations

import contextlib
import json
import os
import re
from dataclasses import dataclass

from . import sysfs
from .errors import AscendError
from .host import Host
from .lists import format_ids, parse_ids
from .managed_file import State, apply, compare
from .packing import checksum

HCCL_BASE_PORT = 60000
HCCL_PORTS = 32
# Late in the order of files, since the last value of a key wins.
_SYSCTL_FILE = "/etc/sysctl.d/99-zz-npuops.conf"
_SYSCTL_DIRECTORIES = ("/etc/sysctl.d", "/run/sysctl.d", "/usr/lib/sysctl.d")
_GOVERNOR_FILE = "/etc/tmpfiles.d/npuops.conf"
_POLICIES = "/sys/devices/system/cpu/cpufreq"
_RESERVED = "/proc/sys/net/ipv4/ip_local_reserved_ports"
_SYSCTLS = {
    "/proc/sys/vm/swappiness": "0",
    "/proc/sys/kernel/numa_balancing": "0",
    "/proc/sys/kernel/sched_migration_cost_ns": "50000",
}
_HEADER = "# Written by npuops.ascend. To undo it, run with ascend_host_tuning: absent.\n"
_UNDO = "# undo: "


@dataclass(frozen=True)
class Step:
    """A file, or a value of the running kernel. None stands for no file."""

    path: str
    before: str | None
    after: str | None


def plan_tuning(host: Host, present: bool) -> list[Step]:
    """In an order that survives an interruption: the record of the old values is written first and removed last."""
    undo = _read_undo(host)
    live = {path: text.strip() for path in _tunables(host) for text in [host.read(path)] if text is not None}
    reserved = set(parse_ids(live.get(_RESERVED, ""), 65535))
    # For the ports, the record holds those that we added, so that other reservations outlive an undo.
    added = set(parse_ids(undo.get(_RESERVED, ""), 65535))
    if present:
        ours = set(range(HCCL_BASE_PORT, HCCL_BASE_PORT + HCCL_PORTS * (max(sysfs.device_nodes(host), default=0) + 1)))
        reserved |= _reserved_by_others(host)
        desired = {path: _SYSCTLS.get(path, "performance") for path in live}
        undo = {**live, **undo, _RESERVED: format_ids(added | (ours - reserved))}
        targets = {**_files(_with_ports(desired, reserved | ours), undo), **_with_ports(desired, reserved | ours)}
    else:
        restored = _with_ports(
            {path: undo[path] for path in live if path in undo}, reserved - (added - _reserved_by_others(host))
        )
        targets = {**restored, _GOVERNOR_FILE: None, _SYSCTL_FILE: None}
    steps = [Step(path, live[path] if path in live else host.read(path), after) for path, after in targets.items()]
    return [step for step in steps if step.before != step.after]


def apply_tuning(host: Host, steps: list[Step]) -> None:
    for step in steps:
        path = host.outside(step.path)
        try:
            if step.after is None:
                os.unlink(path)
            elif step.path.startswith("/etc/"):
                content = step.after.encode()
                desired = State(checksum(content), os.geteuid(), None, 0o644)
                apply(compare(path, desired), content)
            else:
                with open(path, "w", encoding="ascii") as file:
                    file.write(step.after + "\n")
        except OSError as error:
            raise AscendError(
                f"{step.path} cannot be changed: {error.strerror}. Run with become, and not inside a container."
            ) from None


def _tunables(host: Host) -> list[str]:
    """Newer kernels lack one of the sysctls, and virtual machines have no governor."""
    policies = [
        f"{_POLICIES}/{name}/scaling_governor"
        for name in host.names(_POLICIES)
        if "performance" in (host.read(f"{_POLICIES}/{name}/scaling_available_governors") or "").split()
    ]
    return [*_SYSCTLS, _RESERVED, *policies]


def _reserved_by_others(host: Host) -> set[int]:
    """Our file is read last, so it must repeat what the other files reserve."""
    paths = [
        f"{directory}/{name}"
        for directory in _SYSCTL_DIRECTORIES
        for name in host.names(directory)
        if name.endswith(".conf")
    ]
    ports: set[int] = set()
    for path in {"/etc/sysctl.conf", *paths} - {_SYSCTL_FILE}:
        for text in re.findall(r"(?m)^[ \t-]*net[./]ipv4[./]ip_local_reserved_ports[ \t]*=(.*)", host.read(path) or ""):
            with contextlib.suppress(ValueError):
                ports.update(parse_ids(text, 65535))
    return ports


def _with_ports(values: dict[str, str], ports: set[int]) -> dict[str, str]:
    return {path: format_ids(ports) if path == _RESERVED else value for path, value in values.items()}


def _files(desired: dict[str, str], undo: dict[str, str]) -> dict[str, str | None]:
    keys = {path[len("/proc/sys/") :].replace("/", "."): desired[path] for path in desired if path.startswith("/proc/")}
    # One line for each value: sysctl's readers cut long lines.
    lines = [f"{_UNDO}{json.dumps(pair)}\n" for pair in sorted(undo.items())]
    files: dict[str, str | None] = {
        _SYSCTL_FILE: "".join([_HEADER, *(f"{key} = {value}\n" for key, value in keys.items()), *lines])
    }
    if len(keys) < len(desired):
        files[_GOVERNOR_FILE] = f"{_HEADER}w {_POLICIES}/policy*/scaling_governor - - - - performance\n"
    return files


def _read_undo(host: Host) -> dict[str, str]:
    lines = [line[len(_UNDO) :] for line in (host.read(_SYSCTL_FILE) or "").splitlines() if line.startswith(_UNDO)]
    with contextlib.suppress(ValueError, TypeError):
        undo = {str(path): str(value) for path, value in map(json.loads, lines)}
        parse_ids(undo.get(_RESERVED, ""), 65535)
        return undo
    raise AscendError(f"The undo lines of {_SYSCTL_FILE} are damaged. Correct or remove them.")
