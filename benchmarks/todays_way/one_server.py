"""Writes an A3 server's own table, one tool call after the other. Arguments: its address, and the file."""

from __future__ import annotations

import json
import os
import subprocess
import sys


def ask(*argv: object) -> dict[str, str]:
    text = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=True).stdout
    return {key.strip(): value.strip() for key, _colon, value in (line.partition(":") for line in text.splitlines())}


def main(address: str, path: str) -> None:
    devices, pod = [], ""
    for npu in sorted(int(name[7:]) for name in os.listdir("/dev") if name[:7] == "davinci" and name[7:].isdigit()):
        ip = ask("/usr/local/Ascend/driver/tools/hccn_tool", "-i", npu, "-ip", "-g")["ipaddr"]
        place = ask("/usr/local/bin/npu-smi", "info", "-t", "spod-info", "-i", npu // 2, "-c", npu % 2)
        devices.append({"device_id": str(npu), "super_device_id": place["SDID"], "device_ip": ip})
        pod = place["Super Pod ID"]
    server = dict.fromkeys(("server_id", "host_ip", "container_ip", "pod_ip"), address)
    with open(path, "w") as file:
        json.dump({"pod": pod, "server": {**server, "device": devices}}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
