"""The playbooks on 16 servers over SSH, against one ping task."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .facts import a3_pods
from .measuring import Result, medians, ratio
from .playbooks import BRINGUP, cluster_of

_PING = Path(__file__).resolve().with_name("ping.yml")
_NETWORK = {"ascend_network": {"subnet": "10.20.0.0/16", "gateway": "10.20.0.1", "netdetect": "gateway"}}
_ROUNDS = 3


def bringup() -> Iterator[Result]:
    yield from _first_and_unchanged("bringup", {}, {}, 2, 1.2)


def controller() -> Iterator[Result]:
    """What 32 more servers add to a first bringup. That decides its time on a large cluster."""
    seconds = []
    for count in (16, 48):
        with cluster_of(a3_pods(count, 8), over_ssh=True) as bed:
            bed.play(_PING)
            seconds.append(bed.play(BRINGUP).cpu_seconds)
    each = (seconds[1] - seconds[0]) / 32
    yield Result("the controller's CPU for each server, ms", 1000 * each, 180, "in a first bringup over SSH")


def network() -> Iterator[Result]:
    """No NPU has an address yet."""
    yield from _first_and_unchanged("bringup with ascend_network", {"npu_network": "none"}, _NETWORK, 4, None)


def check() -> Iterator[Result]:
    """Every round but the first has a last report, and so compares the counters."""
    cases = [
        ("check on A2 / ping", [{"hardware": "a2", "count": 16}], 4.6, _ROUNDS),
        ("check on A3 / ping", a3_pods(16, 8), 4.6, _ROUNDS),
        ("check on A2 / ping, 0.2 s a call", [{"hardware": "a2", "count": 16, "delay": 0.2}], None, 1),
    ]
    for label, servers, at_most, rounds in cases:
        with cluster_of(servers, over_ssh=True) as bed:
            bed.play("npuops.ascend.bringup")
            steps = {"ping": partial(bed.play, _PING), "check": partial(bed.play, "npuops.ascend.check")}
            seconds = medians(steps, rounds)
            yield ratio(label, seconds["check"], seconds["ping"], at_most)


def jobs() -> Iterator[Result]:
    """Each round of start has a job that has stopped, and each of status one that runs."""
    with cluster_of(a3_pods(16, 8), over_ssh=True) as bed:
        job = json.dumps({"ascend_framework": "custom", "ascend_command": "sleep 600", "ascend_wait": "none"})
        bed.play("npuops.ascend.bringup", f"-e{job}")
        steps = {name: partial(bed.play, f"npuops.ascend.{name}", f"-e{job}") for name in ("start", "status", "stop")}
        seconds = medians({"ping": partial(bed.play, _PING), **steps}, 7)
        yield ratio("start without waiting / ping", seconds["start"], seconds["ping"], 1.9)
        yield ratio("status / ping", seconds["status"], seconds["ping"], 0.8)


def job_logs() -> Iterator[Result]:
    """Each server's console is 640 MiB, so 10 GiB in all. Most of it is a hole in the file, which is never read."""
    with cluster_of(a3_pods(16, 8), over_ssh=True) as bed:
        command = ["sh", "-c", "seq 500; exec sleep 600"]
        job = json.dumps({"ascend_framework": "custom", "ascend_command": command, "ascend_wait": "none"})
        for name in ("bringup", "start"):
            bed.play(f"npuops.ascend.{name}", f"-e{job}")
        for console in bed.directory.glob("cluster/servers/*/var/log/npuops/default/000001/console.log"):
            with console.open("r+b") as file:
                file.seek(640 << 20)
                file.writelines(b"step %d, loss 0.123, 456 tokens/s\n" % step for step in range(50_000))
        steps = {name: partial(bed.play, f"npuops.ascend.{name}", f"-e{job}") for name in ("logs", "status")}
        seconds = medians({"ping": partial(bed.play, _PING), **steps}, 7)
        yield ratio("logs / ping, with 10 GiB of logs", seconds["logs"], seconds["ping"], 1)
        yield ratio("status / ping, with 10 GiB of logs", seconds["status"], seconds["ping"], 0.8)


def _first_and_unchanged(
    label: str, server: Mapping[str, Any], variables: Mapping[str, Any], first: float, unchanged: float | None
) -> Iterator[Result]:
    """Each round has a new cluster, so that its first run is really the first."""
    rounds = []
    for _round in range(_ROUNDS):
        with cluster_of([{**one, **server} for one in a3_pods(16, 8)], over_ssh=True) as bed:
            # This one logs in.
            bed.play(_PING)
            ping, ours = partial(bed.play, _PING), partial(bed.play, BRINGUP, f"-e{json.dumps(variables)}")
            rounds.append(medians({"first": ours, "ping": ping, "unchanged": ours}, 1))
    seconds = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    yield ratio(f"{label} / ping, first run", seconds["first"], seconds["ping"], first)
    yield ratio(f"{label} / ping, nothing to change", seconds["unchanged"], seconds["ping"], unchanged)
