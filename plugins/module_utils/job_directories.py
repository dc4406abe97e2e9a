"""Describes the jobs' files that exist on a server, so that the controller can compare them with its plan."""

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
    """Each existing file's checksum, mode and ownership, by job and file name."""
    existing: dict[str, dict[str, Any]] = {}
    for job in host.names(config_dir):
        directory = host.outside(f"{config_dir}/{job}")
        for name in (*JOB_FILES, *temporary_file.abandoned(directory)):
            path = os.path.join(directory, name)
            if os.path.lexists(path):
                existing.setdefault(job, {})[name] = _describe(path, host_ip, login_uid)
    return existing


def directory_paths(host: Host, config_dir: str) -> dict[str, str]:
    """The real path of each job's directory, with the root prefix. The key "" holds that of `config_dir`."""
    jobs = ("", *host.names(config_dir))
    return {job: as_text(os.path.realpath(host.outside(f"{config_dir}/{job}"))) for job in jobs}


def _describe(path: str, host_ip: str | None, login_uid: int | None) -> dict[str, Any]:
    try:
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > READ_MAX_BYTES:
            return {"checksum": None}
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return {"checksum": None}
    return {
        "checksum": checksum(data),
        "ranks": _ranks(data, host_ip) if path.endswith(TABLE_NAME) else None,
        "mode": stat.S_IMODE(found.st_mode),
        "owners": _owner_spellings(found.st_uid, login_uid),
        "groups": _group_spellings(found.st_gid, found.st_uid),
    }


def _owner_spellings(uid: int, login_uid: int | None) -> list[str | None]:
    """Every value of a job's `owner` that means this uid. None is the default, the login user."""
    spellings: list[str | None] = [str(uid)]
    if uid == login_uid:
        spellings.append(None)
    with contextlib.suppress(KeyError):
        spellings.append(pwd.getpwuid(uid).pw_name)
    return spellings


def _group_spellings(gid: int, uid: int) -> list[str | None]:
    """Every value of a job's `group` that means this gid. None is the default, the owner's primary group."""
    spellings: list[str | None] = [str(gid)]
    if accounts.group_id(None, uid) in (None, gid):
        spellings.append(None)
    with contextlib.suppress(KeyError):
        spellings.append(grp.getgrgid(gid).gr_name)
    return spellings


def _ranks(data: bytes, host_ip: str | None) -> str | None:
    """The ranks that a table gives this server, or None if it does not list the server or is damaged."""
    with contextlib.suppress(ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        for server in json.loads(data)["server_list"]:
            if server["server_id"] == host_ip:
                return format_ids(int(device["rank_id"]) for device in server["device"])
    return None
