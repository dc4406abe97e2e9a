"""Tells a directory that servers share, as over NFS, from the directory of a server whose host address has changed.

One server cannot tell them apart: in both, the record names another address than its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ..cluster import Server
from ..deployment import Deployment


def resolve_directories(servers: Mapping[str, Server]) -> dict[str, Server]:
    """The servers, with `is_here` and `is_shared` of their deployments as all of them together show it."""
    discovered = [server for server in servers.values() if server.in_run and server.facts]
    outside_limit = {server.host_ip for server in servers.values() if not server.in_run} - {None}
    seen: Counter[object] = Counter()
    for server in discovered:
        seen.update(map(_script_identity, server.deployed.values()))

    resolved = dict(servers)
    for server in discovered:
        deployed = dict(server.deployed)
        for job, deployment in server.deployed.items():
            identity = _script_identity(deployment)
            place = deployment.record.place
            if identity is None or place is None:
                continue
            if seen[identity] > 1:
                deployed[job] = replace(deployment, is_shared=True)
            elif len(discovered) > 1 and place.server not in outside_limit:
                deployed[job] = replace(deployment, is_here=True)
        resolved[server.name] = replace(server, deployed=deployed)
    return resolved


def _script_identity(deployment: Deployment) -> tuple[str, str] | None:
    script = deployment.files.get("env.sh")
    return (script.checksum, script.stamp) if script and script.checksum and script.stamp else None
