"""The launch files, with the real torchrun."""

import re

from tests.support.torch_jobs import ALL_REDUCE, torch_job


def results(made, job):
    """What each server's ranks printed."""
    consoles = [made.root(name) / f"var/log/npuops/{job}/000001/console.log" for name in ("node1", "node2", "node3")]
    return [sorted(re.findall(r"RESULT (\d+) (\d+) (\d+)", console.read_text())) for console in consoles]


def test_two_jobs_that_share_servers_complete_an_all_reduce_with_the_ranks_of_their_tables(ssh_cluster):
    files = {"usr/local/all_reduce.py": ALL_REDUCE}
    jobs = {
        "a": {**torch_job(), "devices": "10-11"},
        "b": {**torch_job(), "devices": 4, "hosts": ["node2", "node1", "node3"]},
    }
    servers = [{"hardware": "a3", "super_pod": pod, "files": files} for pod in (0, 1, 0)]
    made = ssh_cluster(*servers, ascend_jobs=jobs, ascend_env={"OMP_NUM_THREADS": 1})
    assert made.bringup().status == 0
    assert made.bringup(playbook="start", ascend_wait="exit").status == 0
    assert results(made, "a") == [[(str(n), str(n), "21") for n in own] for own in ((0, 1), (4, 5), (2, 3))]
    assert results(made, "b") == [[(str(rank), str(rank), "6")] for rank in (1, 0, 2)]
