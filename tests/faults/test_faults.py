"""bringup under one fault, and again without it. NPUOPS_FAULT_RUNS=all runs every seed; otherwise one of each kind."""

import os
import re
from random import Random

import pytest

from simulator import ssh
from tests.faults import faults
from tests.faults.bed import JOBS, NAMES, NEW, OLD, Bed
from tests.support.programs import need_namespaces

SEEDS = {
    faults.module_killed: 24,
    faults.link_cut: 18,
    faults.two_controllers: 24,
    faults.disk_full: 10,
    faults.disk_read_only: 8,
    faults.tool_hangs: 10,
    faults.tool_prints_invalid_output: 16,
    faults.symlink: 10,
}
RUNS = [
    pytest.param(fault, seed, id=f"{fault.__name__}-{seed}")
    for fault, seeds in SEEDS.items()
    for seed in range(seeds if os.environ.get("NPUOPS_FAULT_RUNS") == "all" else 1)
]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The files of each set-up, and the new network, after runs that met no fault."""
    need_namespaces()
    directory = tmp_path_factory.mktemp("undisturbed")
    try:
        bed, files = Bed(directory), []
        for variables in (OLD, NEW, {**NEW, "ascend_device_port": 17000}):
            assert bed.bringup(**variables).status == 0
            files.append(bed.files())
        assert files[0] != files[1] != files[2]
        return files, bed.network()
    finally:
        ssh.stop(directory / "cluster")


@pytest.mark.parametrize(("fault", "seed"), RUNS)
def test_a_fault_leaves_whole_files_and_a_rerun_converges(bed, undisturbed, fault, seed):
    (old, new, other), network = undisturbed
    random = Random(f"{fault.__name__} {seed}")
    before = old if random.random() < 0.75 else {}
    bed.restore(before)

    runs = fault(bed, random)

    left = {key: file for key, file in bed.files().items() if not key[2].endswith(".npuops-tmp")}
    whole = (old, new, other) if len(runs) > 1 else (before, new)
    assert [
        key for key in {*left, *before} if left.get(key) not in [files.get(key) for files in (before, *whole)]
    ] == []
    if [run.status for run in runs] == [0]:
        assert left == new
    for job, definition in JOBS.items():
        tables = {name: left.get((name, job, "hccl.json")) for name in definition.get("hosts", NAMES)}
        if len(set(tables.values())) > 1:
            assert any(
                run.status and len({tables[name] for name in tables.keys() - warned_of(run, job)}) <= 1 for run in runs
            )

    assert bed.bringup(**NEW).status == 0
    assert (bed.files(), bed.network()) == (new, network)
    assert bed.temporary_files() == ([], [])
    assert bed.processes() == []


def warned_of(run, job):
    """The servers on which the run says that the job's files may differ."""
    said = re.search(f"{job}: do not start it: its files on (.*?) may differ", run.output)
    return set(re.findall(r"node\d", said[1] if said else ""))
