"""The playbook exec on 16 servers over SSH, against one ping task."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .facts import a3_pods
from .measuring import Result, medians, ratio
from .playbooks import BRINGUP, cluster_of

_PING = Path(__file__).resolve().with_name("ping.yml")


def run(rounds: int = 7) -> Iterator[Result]:
    """The command prints, so the servers also pay for hiding the job's secrets."""
    with cluster_of(a3_pods(16, 8), over_ssh=True) as bed:
        job = json.dumps({"ascend_setup": "export A=1", "ascend_env": {"TOKEN": "secret"}, "ascend_exec": "uname -a"})
        bed.play(BRINGUP, f"-e{job}")
        steps = {"ping": partial(bed.play, _PING), "exec": partial(bed.play, "npuops.ascend.exec", f"-e{job}")}
        seconds = medians(steps, rounds)
        yield ratio("exec / ping", seconds["exec"], seconds["ping"], 1.2)
