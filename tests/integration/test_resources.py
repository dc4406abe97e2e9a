"""CPU binding, memory groups and pinning, through Ansible."""

import json
import sys

import pytest

from tests.support.processes import CPUS, masks
from tests.unit.placement.configs import DENSE

A2 = {"hardware": "a2"}


@pytest.mark.parametrize(
    ("module", "options", "key", "expected"),
    [
        (
            "cpu_binding",
            {"devices": "2", "cpus_per_npu": "4"},
            "devices",
            [{"physical_id": 2, "numa_node": 6, "cpus": "148-151"}],
        ),
        ("memory_group", {"pools": "8GiB:2MiB,2GiB"}, "ge.flowGraphMemMaxSize", "8589934592:2097152,2147483648"),
    ],
)
def test_a_module_writes_once_with_check_mode_and_diff(cluster, module, options, key, expected):
    made = cluster(A2)
    file, write = made.root() / "x/f.json", {"path": "/x/f.json", **options}
    (checked,) = made.module(module, [write], "--check", "--diff")
    assert (checked["changed"], json.loads(checked["diff"][0]["after"])[key], file.exists()) == (True, expected, False)
    assert [result["changed"] for result in made.module(module, [options, write, write])] == [False, True, False]
    assert json.loads(file.read_text())[key] == expected


def test_the_modules_refuse_what_the_server_cannot_give(cluster):
    made = cluster(A2)
    too_many, no_such = made.module("cpu_binding", [{"cpus_per_npu": 13}, {"devices": 9}])
    assert "at most 12" in too_many["msg"] and "no NPU 9" in no_such["msg"]
    too_large, number = made.module("memory_group", [{"pools": "65GiB", "path": "/f.json"}, {"pools": 245760}])
    assert "NPU 0 has 64GiB" in too_large["msg"] and "in quotes" in number["msg"]
    assert not (made.root() / "f.json").exists()


@pytest.mark.parametrize(("role", "file"), [("cpu_binding", "cpu_binding.json"), ("memory_group", "ge_options.json")])
def test_a_role_alone_writes_only_its_file_in_one_call_for_all_jobs(cluster, role, file):
    jobs = {f"job{n}": {"devices": n} for n in range(3)}
    made = cluster({**A2, "npu_network": "none", "count": 2}, ascend_jobs=jobs, ascend_memory_pools="1GiB")
    calls = [
        made.play([], "-vvv", roles=[f"npuops.ascend.{role}"]).output.count("Using module file") for _run in range(2)
    ]
    assert calls == [4, 2]
    assert sorted(path.name for path in made.root("node2").glob("etc/npuops/*/*")) == [file] * 3 + ["job.json"] * 3


def test_the_processes_on_each_npu_are_pinned_once(cluster, threaded, tmp_path):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/davinci0").touch()
    on_one, on_both, unrelated = threaded(tmp_path / "dev/davinci0"), threaded(tmp_path / "dev/davinci0"), threaded()
    listed = [{"pid": process.pid, "name": "python", "memory_mb": 1} for process in (on_both, on_one, unrelated)]
    made = cluster({**A2, "processes": {0: listed, 1: listed[:1]}}, ansible_python_interpreter=sys.executable)
    pin = {"devices": [{"physical_id": npu, "cpus": str(CPUS[npu])} for npu in (0, 1)]}
    (checked,) = made.module("process_affinity", [pin], "--check", "--diff")
    assert checked["changed"] and checked["diff"]["after"][str(on_one.pid)] == [str(CPUS[0])]
    assert masks(on_one) == [set(CPUS)] * 4
    first, second, by_pid = made.module("process_affinity", [pin, pin, {"pids": [on_both.pid], "cpus": CPUS[1]}])
    assert (first["changed"], second["changed"], by_pid["changed"]) == (True, False, True)
    statuses = {one["pid"]: one["status"] for one in first["processes"]}
    assert statuses == {on_one.pid: "pinned", on_both.pid: "pinned", unrelated.pid: "foreign"}
    assert [masks(process)[3] for process in (on_one, on_both, unrelated)] == [{CPUS[0]}, {CPUS[1]}, set(CPUS)]


def test_without_psutil_the_module_says_how_to_get_it(cluster, tmp_path):
    (tmp_path / "psutil.py").write_text("raise ImportError")
    made = cluster(A2)
    task = {"npuops.ascend.process_affinity": {"pids": [1], "cpus": "0"}, "environment": {"PYTHONPATH": str(tmp_path)}}
    assert "install the package python3-psutil" in made.play([task], "--check")


def test_a_jobs_model_may_lie_on_the_controller(cluster):
    made = cluster(A2, ascend_jobs={"j": {"framework": "vllm", "model": {"config": "{{ 'model' }}.json"}}})
    assert "neither on node1 nor on the controller" in made.bringup()
    (made.directory / "model.json").write_text(json.dumps(DENSE))
    assert made.bringup().status == 0
    assert "--max-model-len" in made.file(job="j", file="run.sh").read_text()
