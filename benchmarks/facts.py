"""The facts of simulated servers, without running their tools, for clusters too large to build."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from plugins.module_utils.errors import NOT_SET
from plugins.module_utils.facts import Device, Facts, Unknown
from plugins.plugin_utils.cluster import Server
from simulator.description import Server as Simulated
from simulator.description import read_cluster

_GENERATIONS = {"0xd801": "910a", "0xd802": "a2", "0xd803": "a3"}


def facts_of(server: Simulated) -> Facts:
    """What the planner reads of a healthy 910A, A2 or A3. A test holds this against real discovery."""
    in_pod = server.super_pod is not None
    devices = tuple(
        Device(
            physical_id=chip.physical_id,
            logic_id=logic_id,
            card_id=chip.card_id,
            chip_id=chip.chip_id,
            health="OK",
            ip=server.address(chip),
            super_device_id=server.sdid(chip) if in_pod else None,
        )
        for logic_id, chip in enumerate(server.chips)
    )
    generation = _GENERATIONS[server.hardware.pci_device]
    outside = (Unknown("super_device_id", (), NOT_SET, "the server is in no super pod", ""),)
    return Facts(
        subsets=("devices", "network", "super_pod"),
        generation=generation,
        host_ip=server.host_ip,
        super_pod_id=server.super_pod,
        dead_cards=0,
        devices=devices,
        unknown=outside if generation == "a3" and not in_pod else (),
    )


def servers_of(entries: Sequence[Mapping[str, Any]], **variables: Any) -> dict[str, Server]:
    variables = {"ascend_config_dir": "/etc/npuops", **variables}
    simulated = read_cluster({"servers": list(entries)}).servers
    return {one.name: Server(one.name, facts_of(one), variables=variables) for one in simulated}


def a3_pods(servers: int, pod_size: int = 48) -> list[dict[str, Any]]:
    """The simulator's usual /13 ends with server 1,023, so these are in a wider subnet."""
    return [{"hardware": "a3", "super_pod": number // pod_size, "prefix": 12} for number in range(servers)]
