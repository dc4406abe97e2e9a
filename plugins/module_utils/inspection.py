"""Reads the state that only the playbook `check` needs from a server."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .errors import AscendError
from .host import Host
from .kernels.records import installed_operators
from .sysfs import listening_ports
from .tuning import plan_tuning

_ROOT_INFO = "/etc/hccl_rootinfo.json"


def inspect_server(host: Host, tuning: str | None, config_dir: str) -> dict[str, Any]:
    """The listening ports, HCCL's root info, the installed operators, and the tuning steps that are still to do."""
    found: dict[str, Any] = {"listening": listening_ports(host), "root_info": (host.read(_ROOT_INFO) or "")[:4096]}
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
