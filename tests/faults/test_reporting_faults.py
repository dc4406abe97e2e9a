"""diagnose and accept, each with its module killed or its link cut at a random step."""

import json
import os
from random import Random

import pytest

from tests.faults.bed import NAMES
from tests.support.acceptance import faults_in, install_stand_ins, verdicts_in
from tests.support.processes import wait_until
from tests.support.programs import program

FAILS = '[ "$NODE_RANK" != 1 ] || { echo "RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB"; exit 1; }'
JOB = {"ascend_jobs": {"train": {"framework": "custom", "command": ["sh", "-c", f"{FAILS}; sleep 600"]}}}

pytestmark = [
    pytest.mark.parametrize("seed", range(4)),
    pytest.mark.skipif(os.environ.get("NPUOPS_FAULT_RUNS") != "all", reason="make test-faults runs these"),
]


def strike(bed, seed, module, moments):
    random = Random(f"{module} {seed}")
    name, (event, most) = random.choice(NAMES), random.choice(moments)
    print(name, event)
    bed.order(name, module=module, event=event, nth=random.randint(1, most), action=["cut", "kill"][seed % 2])
    return name


def repair(bed, name):
    assert bed.struck(name)
    bed.withdraw(name)
    bed.shell(name, "ip link set eth0 up; ip route replace default via 10.0.0.1")


def read(bed, path):
    return json.loads((bed.directory / "ascend-out" / path).read_text())


def test_diagnose_names_the_server_that_it_could_not_read_and_blames_no_other(bed, seed):
    assert bed.bringup(**JOB).status == 0
    assert bed.bringup(playbook="start", **JOB).status != 0
    files = bed.files()
    name = strike(bed, seed, "evidence", [("import", 4), ("open", 60)])
    assert f"Not read: {name}" in bed.bringup(playbook="diagnose", **JOB)
    named = {finding.get("host") for finding in read(bed, "train/diagnosis.json")["findings"]}
    assert named <= {name, "node2", None}

    repair(bed, name)
    assert bed.bringup(playbook="diagnose", **JOB).status == 0
    cause = read(bed, "train/diagnosis.json")["findings"][0]
    assert (cause["rule"], cause["host"], bed.files()) == ("out-of-memory", "node2", files)


def test_accept_passes_no_server_that_it_lost_and_leaves_no_test_running(bed, seed):
    variables = {"ascend_mpirun": program("mpirun.mpich"), "ascend_test_timeout": 20}
    install_stand_ins(bed, over_ssh=True)
    name = strike(bed, seed, "bandwidth", [("import", 4), ("subprocess.Popen", 2)])
    run = bed.bringup(playbook="accept", **variables)
    report = read(bed, "acceptance.json")
    assert (run.status != 0, report["ok"]) == (True, False)
    assert verdicts_in(report)[NAMES.index(name)] != "passed"
    # The two that are left have nothing to compare with.
    assert {host for rule, *hosts in faults_in(report) if rule != "not-tested" for host in hosts} == {name}

    repair(bed, name)
    wait_until(lambda: bed.processes() == [])
    assert bed.bringup(playbook="accept", **variables).status == 0
    assert verdicts_in(read(bed, "acceptance.json")) == ["passed"] * 3
