"""The rank tables that a server holds now."""

from __future__ import annotations

import json
import os

from .host import Host
from .id_ranges import format_ids
from .packing import checksum
from .table_limits import READ_MAX_BYTES

TABLE_NAME = "hccl.json"


def held_tables(host: Host, config_dir: str, host_ip: str | None) -> dict[str, dict[str, str | None]]:
    """For each job's folder, the table's checksum and this server's ranks in it; null where unreadable."""
    held: dict[str, dict[str, str | None]] = {}
    for job in host.names(config_dir):
        path = os.path.join(host.outside(f"{config_dir}/{job}"), TABLE_NAME)
        if os.path.lexists(path):
            data = _read_regular_file(path)
            held[job] = {"checksum": None if data is None else checksum(data), "ranks": _ranks(data, host_ip)}
    return held


def _read_regular_file(path: str) -> bytes | None:
    try:
        if os.path.islink(path) or not os.path.isfile(path) or os.path.getsize(path) > READ_MAX_BYTES:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _ranks(data: bytes | None, host_ip: str | None) -> str | None:
    try:
        server = next(one for one in json.loads(data or b"")["server_list"] if one["server_id"] == host_ip)
        return format_ids(int(device["rank_id"]) for device in server["device"])
    except (ValueError, LookupError, TypeError, ArithmeticError, StopIteration, RecursionError):
        return None
