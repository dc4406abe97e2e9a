"""The scripts inside a Slurm allocation. scontrol's answers are in the form of 22.05; tests/peers runs the real one."""

import os
import subprocess

import pytest

from tests.support.clusters import Cluster
from tests.support.launches import launch
from tests.support.programs import program

SCONTROL = """#!/bin/sh
case "$*" in
'show node node1') printf 'NodeName=node1 CoresPerSocket=48\\n   Gres=%s\\n' "$NODE_GRES" ;;
'--details show job 7') printf '%s\\n' "$JOBS" ;;
'show hostnames '*) SLURM_CONF=${0%/*}/slurm.conf exec "$REAL" "$@" ;;
*) exit 1 ;;
esac
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The job has the second and the fourth of the server's NPUs."""
    jobs = {"default": {"devices": "2,6", "command": "train.py", "image": "a"}}
    made = Cluster(
        tmp_path_factory.mktemp("slurm"), [{"hardware": "a2", "visible": [1, 2, 4, 6]}], {"ascend_jobs": jobs}
    )
    made.write()
    (made.directory / "bin").mkdir()
    (made.directory / "bin/slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    (made.directory / "bin/scontrol").write_text(SCONTROL)
    (made.directory / "bin/scontrol").chmod(0o755)
    return made


def slurm(*allocations, node_gres="npu:4(S:0-3)", job="7"):
    """Each allocation is a list of nodes and their resources. Job 8, of the same array, has everything."""
    lines = [f"     Nodes={nodes} CPU_IDs=0-1 Mem=0 GRES={gres}" for nodes, gres in allocations]
    other = ["", "JobId=8 ArrayJobId=7", "     Nodes=node1 CPU_IDs=2 Mem=0 GRES=npu:4(IDX:0-3)"]
    jobs = "\n".join(["JobId=7 JobName=wrap", "   NumNodes=3", *lines, *other])
    variables = {"SLURM_JOB_ID": job, "SLURMD_NODENAME": "node1", "NODE_GRES": node_gres, "JOBS": jobs}
    return {**variables, "REAL": program("scontrol")}


@pytest.mark.parametrize(
    "allocations",
    [
        [("node[1-3]", "npu:4(IDX:0-3)")],
        [("node11", "npu:2(IDX:0,2)"), ("node[1,3]", "npu:2(IDX:1,3)")],
        [("node1", "nic:1(IDX:0),npu:910b:3(IDX:1-3)")],
    ],
)
def test_a_job_whose_npus_are_allocated_starts(made, allocations):
    assert launch(made, **slurm(*allocations))[0][-1] == "train.py"


def test_a_slurm_that_does_not_manage_npus_is_no_obstacle(made):
    assert launch(made, **slurm(("node1", ""), node_gres="(null)"))[0][-1] == "train.py"


@pytest.mark.parametrize("script", ["run.sh", "docker.sh"])
@pytest.mark.parametrize(
    "allocations",
    [
        [("node1", "npu:2(IDX:0-1)")],
        [("node1", "npu:2(IDX:0,2)"), ("node[2-11]", "npu:4(IDX:0-3)")],
        [("node1", "nic:4(IDX:0-3)")],
        [("node1", "")],
    ],
)
def test_no_npu_outside_the_allocation_is_used(made, script, allocations):
    with pytest.raises(RuntimeError, match=r"needs NPU 2,6 on node1, .* --gres=npu:4"):
        launch(made, script=script, **slurm(*allocations))


def test_an_allocation_that_cannot_be_read_is_refused(made):
    with pytest.raises(RuntimeError, match="scontrol cannot say which NPUs"):
        launch(made, **slurm(job="9"))


def test_a_refused_env_sh_leaves_a_plain_shell_alive_and_unchanged(made):
    script = '. "$0"; echo "$? ${ASCEND_RT_VISIBLE_DEVICES-unset}"'
    environment = {"PATH": f"{made.directory}/bin:{os.defpath}", **slurm(("node1", "npu:1(IDX:1)"))}
    done = subprocess.run(
        ["sh", "-c", script, made.file(file="env.sh")], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "1 unset\n"
