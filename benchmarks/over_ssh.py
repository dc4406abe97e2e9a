"""The playbook rank_table on 16 A3 servers over SSH, against one ping task and against today's way."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from simulator import ssh
from simulator.cluster import server_root
from simulator.description import read_cluster

from .facts import a3_pods
from .measuring import Result, medians, ratio

_HERE = Path(__file__).resolve().parent
_SETTINGS = {
    "Ansible's defaults": {},
    "pipelining, 16 forks": {"ANSIBLE_PIPELINING": "1", "ANSIBLE_FORKS": "16"},
}


def run() -> Iterator[Result]:
    if ssh.obstacle():
        print(f"SKIPPED the benchmark over SSH: {ssh.obstacle()}.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inventory = ssh.start(read_cluster({"servers": a3_pods(16, 8)}), folder / "cluster")
        try:
            for label, settings in _SETTINGS.items():
                yield from _compare(label, inventory, settings, folder)
        finally:
            ssh.stop(folder / "cluster")


def _compare(label: str, inventory: Path, settings: dict[str, str], folder: Path) -> Iterator[Result]:
    def play(playbook: object, *arguments: str) -> None:
        command = ["ansible-playbook", "-i", str(inventory), str(playbook), *arguments]
        done = subprocess.run(command, cwd=folder, env={**os.environ, **settings}, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)

    # Each timed run writes to a new folder, so that it really writes.
    places = (f"/etc/bench-{len(settings)}-{number}" for number in itertools.count())
    steps = {
        "ping": lambda: play(_HERE / "ping.yml"),
        "ours": lambda: play("npuops.ascend.rank_table", "-e", f"ascend_config_dir={next(places)}"),
        "today": lambda: play(_HERE / "todays_way/playbook.yml", "-e", f"folder={folder} table={next(places)}.json"),
    }
    steps["ping"]()
    seconds = medians(steps, 5)
    etc = server_root(folder / "cluster", "node16") / "etc"
    ours, theirs = etc / f"bench-{len(settings)}-0/default/hccl.json", etc / f"bench-{len(settings)}-1.json"
    if json.loads(ours.read_text()) != json.loads(theirs.read_text()):
        raise RuntimeError("The two ways gave different tables.")
    yield ratio(f"rank_table / ping ({label})", seconds["ours"], seconds["ping"], 3)
    yield ratio(f"rank_table / today's way ({label})", seconds["ours"], seconds["today"], 0.5)
