"""The jobs' files that a server holds now."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
import stat
from typing import Any

from . import accounts, temporary_file
from .host import Host, as_text
from .lists import format_ids
from .packing import checksum
from .table_limits import READ_MAX_BYTES

TABLE_NAME = "hccl.json"
JOB_FILES = (
    TABLE_NAME,
    "cpu_binding.json",
    "ge_options.json",
    "numa_config.json",
    "env.sh",
    "run.sh",
    "docker.sh",
    "hostfile",
)


def job_directories(
    host: Host, config_dir: str, host_ip: str | None, login_uid: int | None
) -> dict[str, dict[str, Any]]:
    """By job and name, enough of each file to tell on the controller that it is as desired."""
    held: dict[str, dict[str, Any]] = {}
    for job in host.names(config_dir):
        directory = host.outside(f"{config_dir}/{job}")
        for name in (*JOB_FILES, *temporary_file.abandoned(directory)):
            path = os.path.join(directory, name)
            if os.path.lexists(path):
                held.setdefault(job, {})[name] = _describe(path, host_ip, login_uid)
    return held


def directory_paths(host: Host, config_dir: str) -> dict[str, str]:
    """Where a shell finds each job's directory, root prefix and links included; under "", their parent."""
    return {job: as_text(host.outside(f"{config_dir}/{job}")) for job in ("", *host.names(config_dir))}


def _describe(path: str, host_ip: str | None, login_uid: int | None) -> dict[str, Any]:
    try:
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > READ_MAX_BYTES:
            return {"checksum": None}
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return {"checksum": None}
    # Every way in which a job could name this owner and group. None is the default.
    owners: list[str | None] = [str(found.st_uid), *([None] if found.st_uid == login_uid else [])]
    groups: list[str | None] = [str(found.st_gid)]
    if accounts.group_id(None, found.st_uid) in (None, found.st_gid):
        groups.append(None)
    with contextlib.suppress(KeyError):
        owners.append(pwd.getpwuid(found.st_uid).pw_name)
    with contextlib.suppress(KeyError):
        groups.append(grp.getgrgid(found.st_gid).gr_name)
    return {
        "checksum": checksum(data),
        "ranks": _ranks(data, host_ip) if path.endswith(TABLE_NAME) else None,
        "mode": stat.S_IMODE(found.st_mode),
        "owners": owners,
        "groups": groups,
    }


def _ranks(data: bytes, host_ip: str | None) -> str | None:
    try:
        server = next(one for one in json.loads(data)["server_list"] if one["server_id"] == host_ip)
        return format_ids(int(device["rank_id"]) for device in server["device"])
    except (ValueError, LookupError, TypeError, ArithmeticError, StopIteration, RecursionError):
        return None
