"""Reads the state that only the playbook `check` needs from a server."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any, Mapping

from .disk_space import read_disks
from .errors import AscendError
from .facts import Facts
from .health import boot_id, health_as_plain, read_health, server_serial, uptime_s
from .host import Host
from .kernels.records import installed_operators
from .packing import pack
from .sysfs import listening_ports
from .tools import Tools
from .tuning import plan_tuning


def inspect_server(host: Host, tools: Tools, facts: Facts, options: Mapping[str, Any]) -> dict[str, Any]:
    """The listening ports, the NPUs' health, the disks' room, the installed operators, and the tuning still to do."""
    tuning, config_dir = options["tuning"], options["config_dir"]
    found: dict[str, Any] = {"listening": listening_ports(host)}
    # Packed, because Ansible pays for each value of a result, and these are thousands.
    found["health"] = pack(json.dumps(health_as_plain(read_health(host, tools, facts))).encode())
    found["disks"] = read_disks(host, options.get("disk_paths", ()))
    found["boot_id"] = boot_id(host)
    found["uptime_s"] = uptime_s(host)
    found["serial"] = server_serial(host)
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
