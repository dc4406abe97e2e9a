"""Reads the state that only the playbook `check` needs from a server."""

from __future__ import annotations

import contextlib
from dataclasses import asdict
from typing import Any

from .errors import AscendError
from .host import Host
from .kernels.records import installed_operators
from .tuning import plan_tuning

_ROOT_INFO = "/etc/hccl_rootinfo.json"
_LISTENING = "0A"


def inspect_server(host: Host, tuning: str | None, config_dir: str) -> dict[str, Any]:
    """The listening ports, HCCL's root info, the installed operators, and the tuning steps that are still to do."""
    found: dict[str, Any] = {"listening": _listening_ports(host), "root_info": (host.read(_ROOT_INFO) or "")[:4096]}
    try:
        found["operators"] = installed_operators(host, config_dir)
    except AscendError as error:
        found["operators_error"] = str(error)
    if tuning:
        try:
            found["tuning"] = [asdict(step) for step in plan_tuning(host, tuning == "present")]
        except AscendError as error:
            found["tuning_error"] = str(error)
    return found


def _listening_ports(host: Host) -> list[int]:
    ports = set()
    for name in ("tcp", "tcp6"):
        for row in map(str.split, (host.read(f"/proc/net/{name}") or "").splitlines()[1:]):
            with contextlib.suppress(IndexError, ValueError):
                if row[3] == _LISTENING:
                    ports.add(int(row[1].rpartition(":")[2], 16))
    return sorted(ports)
