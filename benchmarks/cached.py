"""bringup under --limit, which plans for the whole cluster from Ansible's fact cache."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator
from dataclasses import replace

import yaml
from ansible.plugins.loader import cache_loader

from plugins.module_utils.discovery import gather
from plugins.module_utils.facts import Facts, as_plain
from plugins.module_utils.host import Host
from simulator.cluster import server_root
from simulator.description import Server, read_cluster

from .facts import a3_pods
from .measuring import Result, ratio
from .playbooks import BRINGUP, Bed, Played, cluster_of

_BUILT = 16
_ROUNDS = 5
_WRITE = "Servers: writing the jobs' files"


def run() -> Iterator[Result]:
    with cached_cluster(102) as small, cached_cluster(1024) as large:
        rounds = [[_first_run(bed, 1, f"/etc/{number}") for bed in (small, large)] for number in range(_ROUNDS)]
        wider = [_first_run(bed, _BUILT, "/etc/wider") for bed in (small, large)]
        peak = large.play(BRINGUP, "--limit", "node1", weigh=True).peak_mb
    plans = [statistics.median(_planning(played) for played in size) for size in zip(*rounds)]
    wholes = [statistics.median(played.seconds for played in size) for size in zip(*rounds)]
    yield ratio("planning from cached facts, 1,024 servers / 102", plans[1], plans[0], 12)
    yield ratio("the whole command, 1,024 servers / 102", wholes[1], wholes[0], 12)
    yield Result("planning for 1,024 servers, peak MB", peak, 1000, "the controller and its workers")
    each = [played.tasks[_WRITE] / _BUILT for played in wider]
    yield ratio("handing one server the table of 1,024 / planning it", each[1], plans[1], None)
    yield ratio("handing one server the table of 1,024 / that of 102", each[1], each[0], None)


def _planning(played: Played) -> float:
    return played.tasks["Read the inventory"] + played.tasks["Decide the next step"]


def _first_run(bed: Bed, servers: int, config_dir: str) -> Played:
    return bed.play(BRINGUP, "--limit", f"ascend[0:{servers - 1}]", f"-eascend_config_dir={config_dir}")


@contextlib.contextmanager
def cached_cluster(count: int) -> Iterator[Bed]:
    """The first servers are real. The others are in the inventory and the cache, with the first one's facts adapted."""
    with cluster_of(a3_pods(_BUILT), over_ssh=False) as bed:
        model = gather(Host(str(server_root(bed.directory / "cluster", "node1"))), ["network", "super_pod", "numa"])
        cache = cache_loader.get("jsonfile", _uri=str(bed.directory / "cache"))
        inventory = yaml.safe_load(bed.inventory.read_text())
        for server in read_cluster({"servers": a3_pods(count)}).servers:
            cache.set(server.name, {"ascend": as_plain(_adapted(model, server))})
            inventory["ascend"]["hosts"].setdefault(server.name, {"ansible_host": server.host_ip})
        bed.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))
        settings = {"ANSIBLE_CACHE_PLUGIN": "jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(bed.directory / "cache")}
        yield replace(bed, settings=settings)


def _adapted(model: Facts, server: Server) -> Facts:
    devices = tuple(
        replace(device, ip=server.address(chip), super_device_id=server.sdid(chip))
        for device, chip in zip(model.devices, server.chips)
    )
    return replace(model, host_ip=server.host_ip, super_pod_id=server.super_pod, devices=devices)
