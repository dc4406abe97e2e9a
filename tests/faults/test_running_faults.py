"""start and stop, each with its module killed or its link cut at a random step. `make test-faults` runs every seed."""

import json
import os
from random import Random

import pytest

from tests.faults.bed import NAMES
from tests.support.processes import wait_until

# It ignores TERM, and has a child that leaves its session.
COMMAND = ["sh", "-c", "trap '' TERM; (setsid sleep 601 &); exec sleep 600"]
VARIABLES = {
    "ascend_jobs": {"train": {"framework": "custom", "command": COMMAND}},
    "ascend_wait": "none",
    "ascend_stop_timeout": 1,
}
# A kind of step, and how many of them the module takes at least. The last comes after the work is done.
MOMENTS = {
    "start": [("import", 4), ("subprocess.Popen", 1), ("fcntl.flock", 1), ("done", 1)],
    "stop": [("import", 4), ("fcntl.flock", 6), ("os.kill", 6), ("done", 1)],
}


def under_fault(bed, random, playbook, action):
    name, (event, most) = random.choice(NAMES), random.choice(MOMENTS[playbook])
    print(playbook, name, event, action)
    bed.order(name, module="runs", event=event, nth=random.randint(1, most), action=action)
    run = bed.bringup(playbook=playbook, **VARIABLES)
    assert bed.struck(name)
    assert run.status != 0 or action == "kill"
    bed.withdraw(name)
    bed.shell(name, "rm /usr/local/interrupter/struck; ip link set eth0 up; ip route replace default via 10.0.0.1")


def assert_status_is_true(bed):
    assert bed.bringup(playbook="status", **VARIABLES).status == 0
    servers = json.loads((bed.directory / "ascend-out/train/status.json").read_text())["servers"]
    running = [server["host"] for server in servers if server["state"] == "running"]
    assert running == [name for name in NAMES if any("sleep 60" in command for command in bed.processes([name]))]


@pytest.mark.parametrize("seed", range(12 if os.environ.get("NPUOPS_FAULT_RUNS") == "all" else 1))
def test_status_stays_true_and_stop_leaves_nothing(bed, seed):
    random, action = Random(seed), ["cut", "kill"][seed % 2]
    assert bed.bringup(**VARIABLES).status == 0
    under_fault(bed, random, "start", action)
    assert_status_is_true(bed)
    assert bed.bringup(playbook="start", ascend_restart=True, **VARIABLES).status == 0
    under_fault(bed, random, "stop", action)
    assert_status_is_true(bed)
    assert bed.bringup(playbook="stop", **VARIABLES).status == 0
    wait_until(lambda: bed.processes() == [])


@pytest.mark.parametrize("room", ["size=4k", "nr_inodes=2"])
def test_status_and_stop_work_on_a_full_disk_without_pipelining(ssh_cluster, room):
    made = ssh_cluster({"hardware": "a2", "visible": [0]}, **VARIABLES)
    assert made.bringup().status == made.bringup(playbook="start").status == 0
    fill = f"mkdir /run/full && mount -t tmpfs -o {room} tmpfs /run/full && head -c 4096 /dev/zero >/run/full/x"
    assert made.start_on("node1", fill).wait() == 0
    made.environment.update(ANSIBLE_PIPELINING="0", ANSIBLE_REMOTE_TMP="/run/full")
    assert "train running" in made.bringup(playbook="status")
    stopped = made.bringup(playbook="stop")
    assert stopped.status == 0 and "train: stopped on 1 server" in stopped
