"""Files on the controller for schedulers: Slurm's resources, and a Kubernetes ConfigMap."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Mapping

from ...module_utils.errors import FAILED, AscendError
from ...module_utils.facts import Cpus, Facts
from ...module_utils.lists import format_ids
from ..cluster import Server
from ..cpu_binding import cpus_in
from ..findings import join_names, short_repr

_HEADER = "# Written by npuops.ascend; edits are overwritten.\n"
_CONFIG_MAP_BYTES = 1 << 20


def config_map(job_name: str, table: bytes) -> bytes:
    """As ascend-operator keeps a job's table."""
    name = "rings-config-" + job_name.lower().replace("_", "-").rstrip("-")
    text = table.decode() if len(table) <= _CONFIG_MAP_BYTES else json.dumps(json.loads(table), separators=(",", ":"))
    if len(text) > _CONFIG_MAP_BYTES:
        raise AscendError("The table is larger than a ConfigMap's 1 MiB. Split the job, or do not export it.")
    head = f"{_HEADER}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  hccl.json: |\n"
    return (head + textwrap.indent(text.rstrip("\n"), "    ") + "\n").encode()


def slurm_files(servers: Mapping[str, Server]) -> dict[str, bytes]:
    unknown = [name for name, one in servers.items() if not (one.facts and _is_known(one.facts))]
    if unknown:
        raise AscendError(
            f"Slurm's files need the NPUs and CPUs of {join_names(unknown)}. Run with all servers answering."
        )
    gres, nodes = [_HEADER, "AutoDetect=off\n"], [_HEADER, "GresTypes=npu\n"]
    for name, facts, cpus in ((name, one.facts, one.facts.cpus) for name, one in servers.items() if one.facts):
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise AscendError(f"{short_repr(name)} cannot be a Slurm node's name. Give the host its Slurm name.")
        if cpus and facts.devices:
            gres += [f"NodeName={name} Name=npu {line}\n" for line in _resources(facts, cpus)]
            nodes.append(
                f"NodeName={name} NodeAddr={facts.host_ip or name} {_shape(cpus)} Gres=npu:{len(facts.devices)}\n"
            )
    return {"gres.conf": "".join(gres).encode(), "nodes.conf": "".join(nodes).encode()}


def _is_known(facts: Facts) -> bool:
    numa = facts.why("numa_nodes")
    return bool(facts.cpus) and not facts.why_unreadable() and not (numa and numa.cause == FAILED)


def _layout(cpus: Cpus) -> tuple[list[set[int]], int, int]:
    """The sockets' CPUs, the cores of each socket, and the threads of each core."""
    sockets = [set(cpus_in(text)) for text in cpus.sockets or (cpus.online,)]
    threads = max((len(cpus_in(text)) for text in cpus.shared_cores), default=1)
    return sockets, min(map(len, sockets)) // threads, threads


def _shape(cpus: Cpus) -> str:
    sockets, cores, threads = _layout(cpus)
    return (
        f"CPUs={len(sockets) * cores * threads} Sockets={len(sockets)} CoresPerSocket={cores} ThreadsPerCore={threads}"
    )


def _resources(facts: Facts, cpus: Cpus) -> Iterator[str]:
    """Slurm counts logical cores, not CPUs, and takes only whole sockets."""
    sockets, cores, _threads = _layout(cpus)
    nodes = {node.id: set(cpus_in(node.cpus)) for node in facts.numa_nodes or ()}
    for device in facts.devices:
        near = nodes.get(-1 if device.numa_node is None else device.numa_node, set())
        indexes = [n * cores + core for n, socket in enumerate(sockets) if socket & near for core in range(cores)]
        yield f"File=/dev/davinci{device.physical_id}" + (f" Cores={format_ids(indexes)}" if indexes else "")
