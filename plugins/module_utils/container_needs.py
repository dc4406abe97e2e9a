"""What a container must get from a server to use its NPUs."""

from __future__ import annotations

import os
from typing import Collection

from .host import Host
from .installation import Installation

_CONTROL_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")


def container_needs(host: Host, is_950: bool) -> dict[str, list[str]]:
    """The device nodes and paths that a container needs and this server has."""
    driver = os.path.dirname(Installation(host).tools)
    tools = [host.find_tool(name) for name in ("npu-smi", "hccn_tool")]
    mounts = [driver, "/usr/local/dcmi", *tools, "/etc/ascend_install.info", "/etc/hccn.conf"]
    nodes: Collection[str] = _CONTROL_NODES
    if is_950:
        # Imported late: a server compiles what it imports on every call.
        from .unified_bus import CONTROL_NODES, container_mounts

        nodes = CONTROL_NODES
        mounts += container_mounts(host, driver)
    return {
        "nodes": [path for path in nodes if os.path.exists(host.outside(path))],
        "mounts": [path for path in mounts if path and os.path.exists(host.outside(path))],
    }
