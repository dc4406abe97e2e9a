"""What each framework's part of run.sh is given."""

from __future__ import annotations

import json
from typing import Any

from .environment import Placement, service_ports, variables


def run_arguments(place: Placement) -> dict[str, Any]:
    return _FRAMEWORKS[place.job.framework](place)


def _torch(place: Placement) -> dict[str, Any]:
    return {}


def _mindspore(place: Placement) -> dict[str, Any]:
    ranges = [
        [part if "-" in part else f"{part}-{part}" for part in share.cpus.split(",")] for share in place.shares.values()
    ]
    return {"cpus": [json.dumps(parts, separators=(",", ":")) for parts in ranges]}


def _vllm(place: Placement) -> dict[str, Any]:
    """Without a model, tensor parallel within a server and data parallel between them."""
    arguments = (
        list(place.model.settings.args)
        if place.model
        else ["--tensor-parallel-size", str(len(place.job_server.devices))]
    )
    if place.nodes > 1 and not place.model:
        arguments += ["--data-parallel-size", str(place.nodes), "--data-parallel-size-local", "1"]
    arguments += ["--headless"] if place.node_rank else ["--port", str(service_ports(place).start)]
    if not place.local_replicas:
        env = variables(place)
        arguments += ["--nnodes", str(place.nodes), "--node-rank", str(place.node_rank)]
        arguments += ["--master-addr", env["MASTER_ADDR"], "--master-port", env["MASTER_PORT"]]
    return {"arguments": arguments, "replicas": str(place.local_replicas)}


def _mindie(place: Placement) -> dict[str, Any]:
    count = len(place.job_server.devices)
    server = dict.fromkeys(("ipAddress", "managementIpAddress"), place.master.address) if place.nodes > 1 else {}
    deployment = dict(place.model.settings.config["BackendConfig"]["ModelDeployConfig"]) if place.model else {}
    (model,) = deployment.pop("ModelConfig", [{}])
    keys = {
        "server": server,
        "ports": dict(zip(("port", "managementPort", "metricsPort"), service_ports(place))),
        "backend": {"npuDeviceIds": [list(range(count))], "multiNodesInferEnabled": place.nodes > 1},
        "deployment": deployment,
        "model": {"worldSize": count, **model},
    }
    return {"keys": keys}


_FRAMEWORKS = {"torch": _torch, "mindspore": _mindspore, "vllm": _vllm, "mindie": _mindie}
