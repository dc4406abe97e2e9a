"""Pinning, on real processes."""

import os
import subprocess

import psutil
import pytest

from plugins.module_utils import affinity
from plugins.module_utils.facts import Process
from tests.support.processes import CPUS, masks


def test_every_thread_is_pinned_once_and_check_mode_predicts_it(threaded):
    process, desired = threaded(), {CPUS[-1]}
    checked = affinity.pin(psutil, process.pid, desired, check_mode=True)
    assert masks(process) == [set(CPUS)] * 4
    assert affinity.pin(psutil, process.pid, desired, check_mode=False) == checked
    assert (masks(process), checked.status, checked.after) == ([desired] * 4, "pinned", (str(CPUS[-1]),))
    again = affinity.pin(psutil, process.pid, desired, check_mode=False)
    assert again.before == again.after


@pytest.mark.parametrize("predicted", [True, False])
@pytest.mark.parametrize(("desired", "status"), [({1000}, "forbidden"), ({CPUS[0], 1000}, "restricted")])
def test_a_mask_that_the_kernel_forbids_is_reported(threaded, monkeypatch, desired, status, predicted):
    if not predicted:
        monkeypatch.setattr(affinity, "_allowed", lambda _pid, asked: asked)
    process = threaded()
    assert affinity.pin(psutil, process.pid, desired, check_mode=False).status == status
    assert masks(process)[0] == (set(CPUS) if status == "forbidden" else {CPUS[0]})


def test_a_process_that_exits_meanwhile_is_gone(threaded, monkeypatch):
    process = threaded()

    def exit_first(_pid, desired):
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        return desired

    monkeypatch.setattr(affinity, "_allowed", exit_first)
    assert affinity.pin(psutil, process.pid, {CPUS[0]}, check_mode=False).status == "gone"
    ended = subprocess.Popen(["true"])
    ended.wait()
    assert affinity.pin(psutil, ended.pid, {CPUS[0]}, check_mode=False).status == "gone"


def test_a_pid_of_another_namespace_is_never_taken_for_ours(threaded, cluster):
    node = cluster({"hardware": "310b"}).root() / "dev/davinci_manager"
    on_npu, other_on_npu, unrelated = threaded(node).pid, threaded(node).pid, threaded().pid
    assert affinity.own_pid(Process(on_npu, None, 1, container_pid=other_on_npu), in_host_namespace=True) == on_npu
    assert affinity.own_pid(Process(other_on_npu, None, 1, container_pid=on_npu), in_host_namespace=False) == on_npu
    assert affinity.own_pid(Process(unrelated, None, 1, container_pid=on_npu), in_host_namespace=True) is None
    assert affinity.own_pid(Process(unrelated, None, 1), in_host_namespace=False) is None
