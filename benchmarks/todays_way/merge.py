"""Joins the fetched tables of the named servers into merged.json."""

from __future__ import annotations

import json
import sys
from pathlib import Path


def main(names: list[str]) -> None:
    parts = [json.loads(Path(f"{name}.json").read_text()) for name in names]
    servers = [part["server"] for part in parts]
    for rank, device in enumerate(device for server in servers for device in server["device"]):
        device["rank_id"] = str(rank)
    pods: dict[str, list[dict[str, str]]] = {}
    for part in parts:
        pods.setdefault(part["pod"], []).append({"server_id": part["server"]["server_id"]})
    pod_list = [{"super_pod_id": pod, "server_list": members} for pod, members in pods.items()]
    table = {"status": "completed", "version": "1.2", "server_count": str(len(servers)), "server_list": servers}
    Path("merged.json").write_text(json.dumps({**table, "super_pod_list": pod_list}, indent=2))


if __name__ == "__main__":
    main(sys.argv[1:])
