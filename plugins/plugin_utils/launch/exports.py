"""Files on the controller for schedulers: Slurm's node and resource lists, and a Kubernetes ConfigMap."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils.errors import FAILED, AscendError
from ...module_utils.facts import Cpus, Facts
from ...module_utils.lists import format_ids
from ..cluster import Server
from ..cpu_binding import cpus_in
from ..findings import join_names, short_repr

_HEADER = "# Written by npuops.ascend; edits are overwritten."
_CONFIG_MAP_BYTES = 1 << 20
_CONFIG_MAP = """\
{header}
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-{name}
data:
  hccl.json: |
{table}
"""


@dataclass(frozen=True)
class _CpuLayout:
    """A server's CPUs as Slurm counts them. `sockets` holds the CPU ids of each socket."""

    sockets: list[set[int]]
    cores_per_socket: int
    threads_per_core: int


def config_map(job_name: str, table: bytes) -> bytes:
    """A ConfigMap with the job's rank table, under the name and key that ascend-operator uses."""
    text = table.decode()
    if len(table) > _CONFIG_MAP_BYTES:
        # Without its indentation, it may still fit.
        text = json.dumps(json.loads(table), separators=(",", ":"))
    if len(text) > _CONFIG_MAP_BYTES:
        raise AscendError("The table is larger than a ConfigMap's 1 MiB. Split the job, or do not export it.")
    name = job_name.lower().replace("_", "-").rstrip("-")
    return _CONFIG_MAP.format(header=_HEADER, name=name, table=textwrap.indent(text.rstrip("\n"), "    ")).encode()


def slurm_files(servers: Mapping[str, Server]) -> dict[str, bytes]:
    """gres.conf and nodes.conf, for all servers that have NPUs."""
    unknown = [name for name, server in servers.items() if not _is_known(server.facts)]
    if unknown:
        raise AscendError(
            f"Slurm's files need the NPUs and CPUs of {join_names(unknown)}. Run with all servers answering."
        )
    gres = [_HEADER, "AutoDetect=off"]
    nodes = [_HEADER, "GresTypes=npu"]
    for name, server in servers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise AscendError(f"{short_repr(name)} is not a valid Slurm node name. Give the host its Slurm name.")
        facts = server.facts
        if facts and facts.cpus and facts.devices:
            layout = _cpu_layout(facts.cpus)
            gres.extend(_gres_lines(name, facts, layout))
            nodes.append(_node_line(name, facts, layout))
    return {"gres.conf": _as_file(gres), "nodes.conf": _as_file(nodes)}


def slurm_nodes(nodes_conf: bytes) -> list[str]:
    """The servers in a nodes.conf that `slurm_files` wrote."""
    return re.findall(r"(?m)^NodeName=(\S+)", nodes_conf.decode("utf-8", "replace"))


def _is_known(facts: Facts | None) -> bool:
    if not facts or not facts.cpus or facts.why_unreadable():
        return False
    why_no_numa = facts.why("numa_nodes")
    return why_no_numa is None or why_no_numa.cause != FAILED


def _cpu_layout(cpus: Cpus) -> _CpuLayout:
    sockets = [set(cpus_in(text)) for text in cpus.sockets or (cpus.online,)]
    threads = max((len(cpus_in(text)) for text in cpus.shared_cores), default=1)
    return _CpuLayout(sockets, cores_per_socket=min(map(len, sockets)) // threads, threads_per_core=threads)


def _node_line(name: str, facts: Facts, layout: _CpuLayout) -> str:
    sockets = len(layout.sockets)
    cpus = sockets * layout.cores_per_socket * layout.threads_per_core
    memory = f" RealMemory={_real_memory(facts.host_memory_mb)}" if facts.host_memory_mb else ""
    return (
        f"NodeName={name} NodeAddr={facts.host_ip or name} CPUs={cpus} Sockets={sockets}"
        f" CoresPerSocket={layout.cores_per_socket} ThreadsPerCore={layout.threads_per_core}"
        f"{memory} Gres=npu:{len(facts.devices)}"
    )


def _real_memory(memory_mb: int) -> int:
    """Slurm drains a node that has less than its RealMemory, and MemTotal moves a little with each kernel and boot."""
    usable = memory_mb * 99 // 100
    return usable // 1024 * 1024 or usable


def _gres_lines(name: str, facts: Facts, layout: _CpuLayout) -> Iterator[str]:
    cores_by_node: dict[int | None, list[int]] = {}
    for node in facts.numa_nodes or ():
        cores_by_node[node.id] = _nearest_cores(set(cpus_in(node.cpus)), layout)
    # Slurm numbers the lines from 0, and slurm.sh.j2 counts on this order.
    for device in sorted(facts.devices, key=lambda device: device.physical_id or 0):
        line = f"NodeName={name} Name=npu File=/dev/davinci{device.physical_id}"
        cores = cores_by_node.get(device.numa_node)
        if cores:
            line += f" Cores={format_ids(cores)}"
        yield line


def _nearest_cores(cpus: set[int], layout: _CpuLayout) -> list[int]:
    """Slurm's indexes of the cores around these CPUs. It counts cores, not CPUs, and takes only whole sockets."""
    cores: list[int] = []
    for number, socket in enumerate(layout.sockets):
        if socket & cpus:
            first = number * layout.cores_per_socket
            cores.extend(range(first, first + layout.cores_per_socket))
    return cores


def _as_file(lines: list[str]) -> bytes:
    return ("\n".join(lines) + "\n").encode()
