"""Discovering one A3 server whose tools take 0.2 s a call."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from plugins.module_utils.discovery.gather import gather
from plugins.module_utils.host import Host
from simulator.cluster import build_embedded, server_root
from simulator.description import read_cluster

from .measuring import Result, medians, ratio


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        build_embedded(read_cluster({"servers": [{"hardware": "a3", "super_pod": 0, "delay": 0.2}]}), Path(folder))
        root, subsets = str(server_root(Path(folder), "node1")), ["network", "super_pod"]
        steps = {"serial": lambda: gather(Host(root), subsets, threads=1), "ours": lambda: gather(Host(root), subsets)}
        seconds = medians(steps, 3)
    yield ratio("discovery / one call at a time", seconds["ours"], seconds["serial"], 0.2)
