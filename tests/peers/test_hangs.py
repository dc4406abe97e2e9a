"""Ranks of the real torch that hang on gloo, and what diagnose says of them."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

from tests.support.guides import example
from tests.support.processes import wait_until

TRAIN = """import itertools, os, time, torch, torch.distributed as dist


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        return itertools.repeat(1.0)


dist.init_process_group("gloo")
rank = dist.get_rank()
batches = iter(torch.utils.data.DataLoader(Samples(), num_workers=1))
dist.barrier()
os.write(1, f"rank {rank} is process {os.getpid()}\\n".encode())
while True:
    batch = next(batches)
    if rank == 3:
        # It is the slowest, so the others are nearly always in all_reduce.
        time.sleep(0.3)
    must_hang = rank == 3 and os.path.exists("/usr/local/hang")
    while must_hang:
        os.unlink("/usr/local/hang")
        time.sleep(600)
    dist.all_reduce(batch)
"""


def test_a_slow_rank_is_no_hang_and_one_that_is_stopped_or_hangs_is_named(ssh_cluster):
    torch = Path(os.environ["NPUOPS_TORCH_PYTHON"]).absolute().parent
    job = {"command": "/usr/local/train.py", "setup": [f"PATH='{torch}':$PATH"], "owner": 0, "devices": "0-2"}
    variables = {"ascend_env": {"OMP_NUM_THREADS": 1}, "ascend_stop_timeout": 2, "ascend_cpu_binding": False}
    servers = {"hardware": "a2", "count": 2, "files": {"usr/local/train.py": TRAIN}}
    made = ssh_cluster(servers, ascend_jobs={"train": job}, **variables)
    assert made.bringup().status == made.bringup(playbook="start", ascend_wait="none").status == 0
    console = made.root("node2") / "var/log/npuops/train/000001/console.log"
    wait_until(lambda: console.read_text().count(" is process ") == 3)
    pid = int(re.search(r"rank 3 is process (\d+)", console.read_text())[1])
    # A job that has just printed is never called hung.
    time.sleep(10)

    def diagnose(**more):
        run = made.bringup(playbook="diagnose", ascend_jobs={"train": {**job, **more}})
        assert run.status == 0
        return run, json.loads((made.directory / "ascend-out/train/diagnosis.json").read_text())

    def on_node2(command):
        made.start_on("node2", command).communicate()

    on_node2(f"kill -STOP {pid}")
    run, report = diagnose()
    assert f"Cause: The process {pid} (rank 3) is stopped" in run and "Where: node2 NPU 0 (rank 3)" in run
    assert "has py-spy" in report["servers"][0]["not_checked"][0]
    on_node2(report["findings"][0]["fix"].rpartition(": ")[2])

    for name in ("node1", "node2"):
        shutil.copy(Path(sys.executable).with_name("py-spy"), made.root(name) / "usr/local/bin")
    run, report = diagnose()
    assert report["findings"] == [] and "Ranks: " in run
    assert sorted(rank["rank"] for group in report["stacks"] for rank in group["ranks"]) == list(range(6))

    hang = made.root("node2") / "usr/local/hang"
    hang.touch()
    wait_until(lambda: not hang.exists())
    run, report = diagnose()
    assert "5 ranks wait in all_reduce; rank 3 on node2 is at train.py:22" in run
    odd, waiting = report["stacks"]
    assert (odd["is_odd"], odd["ranks"][0]["pid"], len(waiting["ranks"])) == (True, pid, 5)
    assert "train.py:22</b>: node2 NPU 0 (rank 3)" in (made.directory / "ascend-out/train/diagnosis.html").read_text()

    run, _report = diagnose(stall_timeout=10)
    shown = re.sub(r"\d\d+", "N", " ".join(run.output.split()))
    guide = re.sub(r"\d\d+", "N", example("docs/diagnosis.md", "[job-hung]"))
    assert [line for line in guide.splitlines() if line.strip() not in shown] == []
    assert made.bringup(playbook="stop").status == 0
