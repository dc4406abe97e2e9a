"""The variables of a job on one of its servers."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.tuning import HCCL_BASE_PORT, HCCL_PORTS
from ..cluster import JobServer
from ..cpu_binding import Share, cpus_in
from ..findings import short_repr
from ..jobs.job import Job
from .model import Model

_MASTER_PORT = 29500
_NPU_PORT = 16666
_SERVICE_PORTS = {"vllm": (8000, 1), "mindie": (1025, 3)}
_RPC_PORTS = {"vllm": 13389, "mindie": 1120}
# Each port variable with the number of ports that it takes, and whether only the first server listens on it.
PORTS = {"MASTER_PORT": (1, True), "NPUOPS_RPC_PORT": (1, True), "HCCL_IF_BASE_PORT": (HCCL_PORTS, False)}
_FROM_THE_TABLE = ("NNODES", "NODE_RANK", "NPUS_PER_NODE", "WORLD_SIZE", "ASCEND_RT_VISIBLE_DEVICES", "NPUOPS_JOB_DIR")
# Bash refuses to set these.
_READ_ONLY = ("UID", "EUID", "PPID", "BASHOPTS", "BASH_VERSINFO", "SHELLOPTS")
_MINDIE_ACROSS_SERVERS = {
    "ATB_LLM_HCCL_ENABLE": "1",
    "ATB_LLM_COMM_BACKEND": "hccl",
    "HCCL_CONNECT_TIMEOUT": "7200",
    "HCCL_EXEC_TIMEOUT": "0",
}


@dataclass(frozen=True)
class Placement:
    """One server's place in a job. `shares` is empty without CPU binding, and `own` is the job's `env`."""

    job: Job
    job_server: JobServer
    master: JobServer
    node_rank: int
    nodes: int
    world_size: int
    shares: Mapping[int, Share]
    own: Mapping[str, str]
    model: Model | None = None

    @property
    def local_replicas(self) -> int:
        """The data-parallel ranks of a vLLM job on this server; 0 where one spans several servers."""
        return self.model.split.dp // self.nodes if self.model else 1


def read_env(given: Mapping[Any, Any]) -> dict[str, str]:
    env = {}
    for name, value in given.items():
        if not isinstance(name, str) or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) or name in _READ_ONLY:
            raise AscendError(f"env sets {short_repr(name)}, which is no variable name. Use letters, digits and _.")
        if name in _FROM_THE_TABLE:
            raise AscendError(f"env sets {name}, which follows from the job. Change its hosts or devices instead.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if not isinstance(value, (str, int, float)) or re.search("[\0\ud800-\udfff]", text):
            raise AscendError(f"env gives {name} the value {short_repr(value)}. Give it text or a number.")
        highest = 65536 - PORTS[name][0] if name in PORTS else None
        if highest and not (re.fullmatch("[1-9][0-9]{3,4}", text) and 1024 <= int(text) <= highest):
            raise AscendError(f"env gives {name} the value {short_repr(value)}. Give it a port from 1024 to {highest}.")
        env[name] = text
    return env


def variables(place: Placement) -> dict[str, str]:
    """Ports follow the job's lowest NPU on the server that listens, so they stay put when other jobs come and go."""
    job_server, framework, first = place.job_server, place.job.framework, min(place.master.devices)
    address = job_server.address
    env = {
        "MASTER_ADDR": place.master.address,
        "MASTER_PORT": str(_MASTER_PORT + first),
        "NNODES": str(place.nodes),
        "NODE_RANK": str(place.node_rank),
        "NPUS_PER_NODE": str(len(job_server.devices)),
        "WORLD_SIZE": str(place.world_size),
        "HCCL_IF_IP": address,
        "HCCL_IF_BASE_PORT": str(HCCL_BASE_PORT + HCCL_PORTS * min(job_server.devices)),
    }
    interface = job_server.facts.host_interface
    if interface and address == job_server.facts.host_ip:
        # HCCL matches by prefix unless the name starts with "=": eth1 would match eth10.
        env.update(HCCL_SOCKET_IFNAME=f"={interface}", GLOO_SOCKET_IFNAME=interface, TP_SOCKET_IFNAME=interface)
    if framework in _RPC_PORTS:
        # MindIE's next port, 1121, is taken by its own default.
        env["NPUOPS_RPC_PORT"] = str(_RPC_PORTS[framework] + first * (2 if framework == "mindie" else 1))
    if framework == "vllm":
        # Without a rank table, HCCL would give every job the NPU port 16666.
        lowest = _NPU_PORT + HCCL_PORTS * min(job_server.devices)
        env["HCCL_NPU_SOCKET_PORT_RANGE"] = f"{lowest}-{lowest + HCCL_PORTS - 1}"
    if framework == "mindie" and place.nodes > 1:
        env.update(_MINDIE_ACROSS_SERVERS, MIES_CONTAINER_IP=address, HOST_IP=job_server.host_ip or "")
    # Each of vLLM's replicas numbers its NPUs from 0, so several on one server are left to its own binder.
    if place.shares and framework != "mindspore" and not (framework == "vllm" and place.local_replicas > 1):
        env["CPU_AFFINITY_CONF"] = _affinity_conf(place)
    if place.shares and framework == "mindie":
        env["BIND_CPU"] = "0"
    if place.model:
        settings = place.model.settings
        env.update(settings.env)
        env.update({"NPUOPS_MODEL_ARGS": " ".join(settings.args)} if framework == "torch" else {})
        env.update({"NPUOPS_MODEL_CONFIG": json.dumps(settings.config)} if framework == "mindspore" else {})
    return {**env, **place.own}


def service_ports(place: Placement) -> range:
    """Where vLLM or MindIE answers requests."""
    first, count = _SERVICE_PORTS.get(place.job.framework, (0, 0))
    return range(first + count * min(place.job_server.devices), first + count * (min(place.job_server.devices) + 1))


def files(place: Placement) -> dict[str, str]:
    """The variables that name a file of the job's directory."""
    names = {}
    # vLLM reads no table, and a table breaks MindIE on one server.
    if place.job.framework in ("torch", "mindspore") or (place.job.framework == "mindie" and place.nodes > 1):
        names["RANK_TABLE_FILE"] = "hccl.json"
    if names and place.job.framework == "mindie":
        names["RANKTABLEFILE"] = "hccl.json"
    if place.job.numa_config:
        names["RESOURCE_CONFIG_PATH"] = "numa_config.json"
    return {name: file for name, file in names.items() if name not in place.own}


def _affinity_conf(place: Placement) -> str:
    """torch_npu numbers the visible NPUs from 0, and before 26.1 keeps only the last range of each."""
    entries = []
    for index, npu in enumerate(place.job_server.devices):
        ranges = [cpus_in(part) for part in place.shares[npu].cpus.split(",")]
        longest = max(ranges, key=len)
        entries.append(f"npu{index}:{longest[0]}-{longest[-1]}")
    return ",".join(["1", *entries])
