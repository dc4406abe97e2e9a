"""GE's cluster resource file. Each server gets its own, in which it is the local node."""

from __future__ import annotations

import json
from typing import Any

from ...module_utils.errors import AscendError
from ..cluster import JobServer
from ..options import schema_validator

# Each server's file lists all servers.
MOST_SERVERS = 128
# These cannot be discovered, and are as in GE's manual.
_PORT = 2509
_AIC_TYPE = "[DAVINCI_V100:32]"
_A3_MEMORY_GB = 31


def numa_configs(job_servers: list[JobServer], table: dict[str, Any]) -> dict[str, bytes]:
    """`job_servers` are in the table's order, and the NPUs' addresses are the table's."""
    if len(job_servers) > MOST_SERVERS:
        raise AscendError(f"numa_config is written for up to {MOST_SERVERS} servers. Split the job, or remove it.")
    kinds: dict[tuple[str, str], str] = {}
    items = {}
    nodes: list[dict[str, Any]] = []
    for job_server, server in zip(job_servers, table["server_list"]):
        device = next(iter(job_server.devices.values()))
        if not (device.name and device.memory_total_mb and job_server.facts.cpus and server["device"][0]["device_ip"]):
            raise AscendError(
                f"numa_config needs the NPUs' addresses, name and memory and the CPUs' kind; {job_server.name} lacks one. "
                "Give its NPUs addresses and run without --limit, or remove numa_config."
            )
        item_type = "Ascend" + device.name.removeprefix("Ascend")
        items[item_type] = _A3_MEMORY_GB if job_server.generation == "a3" else round(device.memory_total_mb / 1024)
        resource_type = "X86" if job_server.facts.cpus.architecture == "x86_64" else "Aarch"
        node_type = kinds.setdefault((resource_type, item_type), f"ATLAS900_{len(kinds)}" if kinds else "ATLAS900")
        item_list = [
            {"item_id": number, "device_id": int(one["device_id"]), "ipaddr": one["device_ip"]}
            for number, one in enumerate(server["device"])
        ]
        address = server["container_ip"]
        nodes.append(
            {"node_id": len(nodes), "node_type": node_type, "ipaddr": address, "port": _PORT, "item_list": item_list}
        )
    plane = {"plane_id": 0, "devices": list(range(max(len(job_server.devices) for job_server in job_servers)))}
    definitions = _definitions(kinds, items)
    configs = {
        job_server.name: {
            "cluster": [
                {
                    "cluster_nodes": [{**node, "is_local": node is local} for node in nodes],
                    "nodes_topology": {"type": "star", "protocol": "RDMA", "topos": [plane]},
                }
            ],
            **definitions,
        }
        for job_server, local in zip(job_servers, nodes)
    }
    for failure in schema_validator("numa_config", "numa_config").iter_errors(configs[job_servers[0].name]):
        raise AscendError(f"GE would refuse the numa_config: {failure.message[:200]}. Check the servers' facts.")
    return {name: (json.dumps(config, indent=2) + "\n").encode() for name, config in configs.items()}


def _definitions(kinds: dict[tuple[str, str], str], items: dict[str, int]) -> dict[str, Any]:
    return {
        "node_def": [
            {
                "node_type": node_type,
                "resource_type": resource_type,
                "support_links": "[HCCS,PCIE,ROCE]",
                "item_type": item_type,
                "inter_item_memory_access_mode": "[NUMA]",
            }
            for (resource_type, item_type), node_type in kinds.items()
        ],
        "item_def": [
            {"item_type": item_type, "resource_type": "Ascend", "memory": f"[DDR:{gb}GB]", "aic_type": _AIC_TYPE}
            for item_type, gb in items.items()
        ],
    }
