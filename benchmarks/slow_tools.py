"""The work on one server whose tools take 0.2 s a call, against the sum of its calls; and with a tool that hangs."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from plugins.module_utils.host import Host
from plugins.module_utils.installation import Installation
from plugins.module_utils.network.ping import Ping, ping_all
from plugins.module_utils.server_state import read_server_state
from plugins.module_utils.tools import Tools
from plugins.plugin_utils.plan.discovery_request import discovery_request
from plugins.plugin_utils.plan.plan import PARTS, TABLE
from simulator.cluster import build_embedded, server_root
from simulator.description import read_cluster
from simulator.tree import calls

from .measuring import Result, medians, ratio

_DELAY_S = 0.2
_PINGS_PER_NPU = 5
_TIMEOUT_S = 5


def run() -> Iterator[Result]:
    yield _against_serial("discovery of an A3", {"hardware": "a3", "super_pod": 0}, _discover, 0.2)
    yield _against_serial("check's queries and pings on an A2", {"hardware": "a2"}, _check, 0.25)
    yield _against_timeout("hccn_tool hangs", ["hccn_tool"])
    yield _against_timeout("npu-smi hangs", ["npu-smi"])
    yield _against_timeout("one query hangs on each NPU", [f"hccn_tool -i {npu} -optical -g" for npu in range(16)])


def _against_timeout(label: str, hanging: list[str]) -> Result:
    """One time-out for each of the 16 NPUs would give 16."""
    server = {"hardware": "a3", "super_pod": 0, "replies": [{"call": call, "hang": True} for call in hanging]}
    with tempfile.TemporaryDirectory() as directory:
        build_embedded(read_cluster({"servers": [server]}), Path(directory))
        root = str(server_root(Path(directory), "node1"))
        seconds = medians({"ours": lambda: _read_state(Host(root, _TIMEOUT_S), PARTS, inspect=True)}, 1)["ours"]
        return ratio(f"check's queries on an A3, {label} / one time-out", seconds, _TIMEOUT_S, 1.5)


def _against_serial(label: str, server: dict[str, object], work: Callable[[Host], None], at_most: float) -> Result:
    with tempfile.TemporaryDirectory() as directory:
        build_embedded(read_cluster({"servers": [{**server, "delay": _DELAY_S}]}), Path(directory))
        root, rounds = server_root(Path(directory), "node1"), 3
        seconds = medians({"ours": lambda: work(Host(str(root)))}, rounds)["ours"]
        return ratio(f"{label} / one call at a time", seconds, len(calls(root)) / rounds * _DELAY_S, at_most)


def _read_state(host: Host, parts: tuple[str, ...], inspect: bool) -> None:
    options = {
        "host_ip": None,
        "config_dir": "/etc/npuops",
        "ask_tls": False,
        **discovery_request(parts, {}, inspect),
    }
    read_server_state(host, options, None)


def _discover(host: Host) -> None:
    _read_state(host, (TABLE,), inspect=False)


def _check(host: Host) -> None:
    _read_state(host, PARTS, inspect=True)
    pings = [Ping(npu, f"10.20.1.{(npu + n) % 8 + 1}") for npu in range(8) for n in range(1, _PINGS_PER_NPU + 1)]
    ping_all(Tools(host, Installation(host)), pings)
