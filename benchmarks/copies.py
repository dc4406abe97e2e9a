"""`up` brings a model to 7 servers, against 1, with real rsync and each server's bandwidth capped."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

from simulator import ssh
from simulator.cluster import server_root

from .measuring import Result, ratio
from .playbooks import cluster_of

_MODEL = "usr/local/models/big"
# A copy lasts a minute, so that the links set the time and not the machine, which runs every server.
_MEGABYTES = 60
_MBIT_PER_S = 8


def run() -> Iterator[Result]:
    one, eight = _copy_seconds(2), _copy_seconds(8)
    yield ratio("a model to 8 servers / to 2", eight, one, 4)
    yield ratio("a model to 8 servers / the link's time for one copy", eight, _MEGABYTES * 8 / _MBIT_PER_S, 4)


def _copy_seconds(count: int) -> float:
    """What the copy adds to an `up` that has nothing else to do."""
    job = {"framework": "vllm", "command": f"/{_MODEL}", "source": "node1", "dp": count}
    variables = json.dumps({"ascend_jobs": {"chat": job}, "ascend_wait": "none"})
    with cluster_of([{"hardware": "a2", "count": count}], over_ssh=True) as bed:
        names = [f"node{number + 1}" for number in range(count)]
        roots = [server_root(bed.directory / "cluster", name) for name in names]
        weights = os.urandom(_MEGABYTES * 10**6)
        for root in roots:
            _prepare(root, weights)
        up = ("npuops.ascend.up", f"-e{variables}", f"--forks={count}")
        bed.play(*up)
        unchanged = bed.play(*up).seconds
        for name, root in zip(names, roots):
            ssh.cap_bandwidth(bed.directory / "cluster", name, _MBIT_PER_S)
            if name != "node1":
                for file in (root / _MODEL).iterdir():
                    file.unlink()
        seconds = bed.play(*up).seconds - unchanged
        if any((root / _MODEL / "pytorch_model.bin").read_bytes() != weights for root in roots):
            raise RuntimeError("A copy differs.")
        return seconds


def _prepare(root: Path, weights: bytes) -> None:
    (root / _MODEL).mkdir(parents=True)
    (root / _MODEL / "config.json").write_text("{}")
    (root / _MODEL / "pytorch_model.bin").write_bytes(weights)
    (root / "usr/local/bin/vllm").write_text("#!/bin/sh\nexec sleep 3600\n")
    (root / "usr/local/bin/vllm").chmod(0o755)
