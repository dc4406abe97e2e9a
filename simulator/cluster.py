"""Builds a cluster's folder: a tree for each server, and an inventory."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from .description import Cluster, Server, SimulatorError
from .tree import build_tree

# Not the virtual environment's own path: that may hold a blank, which Ansible does not quote.
PYTHON = os.environ.get("NPUOPS_SERVER_PYTHON") or str(Path(sys.executable).resolve())
_MARKER = ".simulated-cluster"
# SSH fails at once, and sends no packet.
_UNREACHABLE = {"ansible_connection": "ssh", "ansible_ssh_common_args": "-F /dev/null -o ProxyCommand=false"}


def server_root(folder: Path, name: str) -> Path:
    return folder / "servers" / name


def build_embedded(cluster: Cluster, folder: Path) -> Path:
    """Returns the inventory."""
    folder = folder.resolve()
    build_trees(cluster, folder, embedded=True)
    shared = {"ansible_connection": "local", "ansible_python_interpreter": PYTHON, "ansible_remote_tmp": "/tmp"}
    return write_inventory(cluster, folder, shared, lambda one: {"ascend_root": str(server_root(folder, one.name))})


def build_trees(cluster: Cluster, folder: Path, embedded: bool) -> None:
    """An earlier cluster in the folder is replaced."""
    if (folder / _MARKER).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise SimulatorError(f"{folder} holds other files. Name a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    for server in cluster.servers:
        build_tree(server, server_root(folder, server.name), embedded)


def write_inventory(
    cluster: Cluster, folder: Path, shared: Mapping[str, Any], own: Callable[[Server], Mapping[str, Any]]
) -> Path:
    hosts = {
        server.name: {**own(server), **(_UNREACHABLE if server.unreachable else {}), **server.vars}
        for server in cluster.servers
    }
    group = {"hosts": hosts, "vars": {**shared, **cluster.vars}}
    inventory = folder / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"ascend": group}, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return inventory
