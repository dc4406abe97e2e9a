"""Runs playbooks on a simulated cluster."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulator import ssh
from simulator.cluster import build_embedded, server_root
from simulator.description import read_cluster


@dataclass(frozen=True)
class Bed:
    folder: Path
    inventory: Path

    def play(self, playbook: object, *variables: str) -> None:
        command = ["ansible-playbook", "-i", str(self.inventory), str(playbook), *(f"-e{one}" for one in variables)]
        environment = {**os.environ, "ANSIBLE_PIPELINING": "1"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)

    def read(self, server: str, path: str) -> str:
        return (server_root(self.folder / "cluster", server) / path.lstrip("/")).read_text()


@contextlib.contextmanager
def cluster_of(servers: Sequence[Mapping[str, Any]], over_ssh: bool) -> Iterator[Bed]:
    with tempfile.TemporaryDirectory() as name:
        folder, build = Path(name), ssh.start if over_ssh else build_embedded
        try:
            yield Bed(folder, build(read_cluster({"servers": list(servers)}), folder / "cluster"))
        finally:
            ssh.stop(folder / "cluster")
