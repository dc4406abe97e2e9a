"""Real processes, watched through /proc and the real py-spy."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import live_ranks, py_spy
from plugins.module_utils.errors import UnreadableError
from plugins.module_utils.host import Host
from plugins.module_utils.processes import end_processes, find_processes, run_command
from tests.support.diagnoses import diagnose, leave_run
from tests.support.processes import is_alive, wait_until

PY_SPY = Path(sys.executable).with_name("py-spy")
NOBODY = 65534
SLEEPS = "import time\nprint(flush=True)\ntime.sleep(600)\n"
LAUNCHER = """
import os, subprocess, sys, time
if "LOCAL_RANK" not in os.environ:
    for rank in "01":
        wrapped = ["sh", "-c", '"$@"; true', "sh", sys.executable, __file__]
        subprocess.Popen(wrapped, env={**os.environ, "RANK": rank, "LOCAL_RANK": rank})
    time.sleep(600)
os.fork()
os.write(1, b"\\n")
time.sleep(600)
"""
# Until its child has called exec, the caller of vfork is in state D. This child waits for a pipe's writer.
BLOCKS = """
import os
os.mkfifo(__file__ + ".pipe")
print(flush=True)
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, __file__ + ".pipe", os.O_RDONLY, 0)])
"""


class Job:
    """A program on a server that is an empty directory."""

    def __init__(self, directory):
        self.directory = directory
        self.process = None
        (directory / "root").mkdir()

    def install(self, where, owner=0, text=None):
        path = self.directory / where / "py-spy"
        path.parent.mkdir(parents=True)
        path.write_bytes(f"#!/bin/sh\n{text}\n".encode() if text else PY_SPY.read_bytes())
        path.chmod(0o755)
        os.chown(path.parent, owner, owner)
        return path

    def start(self, source, lines=1, before=(), python="/usr/bin/python3", user=None, **variables):
        (self.directory / "train.py").write_text(source)
        environment = {"RANK": "0", "PATH": f"{self.directory}/venv/bin", **variables}
        self.process = subprocess.Popen(
            [*before, python, self.directory / "train.py"],
            env={name: value for name, value in environment.items() if value},
            stdout=subprocess.PIPE,
            user=user,
        )
        for _line in range(lines):
            assert self.process.stdout.readline()

    def is_first(self, process):
        return process.pid == self.process.pid

    def watch(self, npus=None, in_container=None):
        processes = find_processes(self.is_first)
        host = Host(str(self.directory / "root"), environ={})
        return live_ranks.watch_ranks(host, processes, npus or {}, processes if in_container else (), in_container)


@pytest.fixture
def job(as_root, monkeypatch):
    monkeypatch.setattr(live_ranks, "_PAUSE_S", 0.05)
    # Another user cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        made = Job(Path(directory))
        yield made
        end_processes(made.is_first)
        made.process.communicate()


def lines_of(watched):
    return [[line for _file, line, _function in rank["stack"]] for rank in watched["ranks"]]


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def sleeping(job, **options):
    job.start(SLEEPS, **options)
    wait_until(lambda: all(state_of(one.pid) == "S" for one in find_processes(job.is_first)))


def test_a_launcher_a_wrapper_and_a_data_loaders_worker_are_no_ranks(job):
    job.install("root/usr/local/bin")
    job.start(LAUNCHER, lines=4, PATH="/usr/bin")
    ranks = job.watch()["ranks"]
    assert sorted(rank["rank"] for rank in ranks) == [0, 1]
    assert {rank["pid"] for rank in ranks} <= {process.parent for process in find_processes(job.is_first)}
    assert [rank["stack"] for rank in ranks] == [[[f"{job.directory}/train.py", 10, "<module>"]]] * 2


def test_without_a_launchers_numbers_the_ranks_are_the_users_of_the_npus(job):
    job.start("import os\nos.fork()\nos.write(1, b'\\n')\nimport time; time.sleep(600)", lines=2, RANK="")
    assert [rank["device"] for rank in job.watch()["ranks"]] == [None]
    watched = job.watch({process.pid: 5 for process in find_processes(job.is_first)})
    assert [(rank["pid"], rank["rank"], rank["device"]) for rank in watched["ranks"]] == [(job.process.pid, None, 5)]


def test_py_spy_is_found_beside_the_interpreter_of_an_environment_that_was_not_activated(job):
    python = job.install("other/bin").with_name("python")
    python.symlink_to("/usr/bin/python3")
    sleeping(job, python=python)
    watched = job.watch()
    assert lines_of(watched) == [[3]] and not watched["ranks"][0]["has_run"]


def test_a_users_py_spy_runs_as_that_user(job):
    job.install(
        "venv/bin", NOBODY, f'/usr/bin/id -u >>{job.directory}/venv/bin/ran; exec {job.directory}/real/py-spy "$@"'
    )
    job.install("real")
    sleeping(job, user=NOBODY)
    watched = job.watch()
    assert set((job.directory / "venv/bin/ran").read_text().split()) == {str(NOBODY)}
    # Some kernels let only root read another process.
    assert lines_of(watched) == [[3]] or "only root can change" in watched["problems"][0]


@pytest.mark.parametrize("how", ["directory", "link", "mode"])
def test_root_does_not_run_a_py_spy_that_a_user_can_change(job, how):
    program = job.install(
        "real" if how == "link" else "venv/bin", NOBODY if how == "directory" else 0, f">{job.directory}/ran"
    )
    if how == "link":
        link = job.install("venv/bin", NOBODY, "true")
        link.unlink()
        link.symlink_to(program)
    if how == "mode":
        program.chmod(0o775)
    sleeping(job)
    (problem,) = job.watch()["problems"]
    assert f"another user can change {job.directory}/venv/bin/py-spy" in problem
    assert not (job.directory / "ran").exists()


def test_a_py_spy_that_hangs_is_ended_and_not_asked_again(job, monkeypatch):
    monkeypatch.setattr(py_spy, "_TIMEOUT_S", 1)
    job.install("venv/bin", text=f"echo $$ >>{job.directory}/ran; exec /bin/sleep 600")
    sleeping(job)
    assert job.watch()["problems"] == ["The ranks' Python stacks are unknown: py-spy did not answer in 1 s."]
    assert not is_alive(int((job.directory / "ran").read_text())) and state_of(job.process.pid) == "S"


@pytest.mark.parametrize("where", ["root/usr/local/bin", "venv/bin"])
def test_a_rank_in_its_own_namespaces_is_read_from_the_server_or_else_from_inside(job, where):
    job.install(where)
    sleeping(job, before=[shutil.which("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"])
    (rank,) = (process for process in find_processes(job.is_first) if not job.is_first(process))
    inside = []

    def enter(*command, timeout):
        inside.append(command[-1])
        return run_command(["nsenter", "--pid", "--mount", f"--target={rank.pid}", *command], timeout)

    assert lines_of(job.watch(in_container=enter)) == [[3]]
    assert set(inside) == ({"1"} if where == "venv/bin" else set())


@pytest.mark.parametrize(("stopped", "state"), [(False, "running"), (True, "stopping")])
def test_diagnose_finds_a_containers_processes_through_its_engine(job, cluster, monkeypatch, stopped, state):
    made = cluster({"hardware": "a2", "visible": [0]})
    record = leave_run(made, "node1", "", exit_status=None, stopped=stopped) / "state.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "in_container": True}))
    job.install("venv/bin")
    sleeping(job)
    answers = f'ps) echo 1a2b;; inspect) echo {job.process.pid};; exec) shift 2; exec "$@";;'
    monkeypatch.setenv("DOCKER", str(job.install("engine", text=f"case $1 in {answers} esac")))
    report, _shares = diagnose(made)
    assert (report["state"], report["findings"]) == (state, [])
    assert report["stack_summary"] == "rank 0 on node1 is at train.py:3"


def test_a_stopped_rank_is_read_and_stays_stopped(job):
    job.install("venv/bin")
    sleeping(job)
    job.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: state_of(job.process.pid) == "T")
    watched = job.watch()
    assert [(one["pid"], one["state"]) for one in watched["held"]] == [(job.process.pid, "T")]
    assert lines_of(watched) == [[3]] and state_of(job.process.pid) == "T"


def test_without_py_spy_a_process_that_is_blocked_in_the_kernel_is_named(job):
    job.start(BLOCKS)
    wait_until(lambda: state_of(job.process.pid) == "D" and len(find_processes(job.is_first)) == 2)
    watched = job.watch()
    assert [(one["pid"], one["state"]) for one in watched["held"]] == [(job.process.pid, "D")]
    assert len(watched["ranks"]) == 1 and "pip install py-spy" in watched["problems"][0]


KEYS = st.sampled_from(["thread_name", "frames", "filename", "line", "name"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
FRAMES = st.lists(st.fixed_dictionaries({"filename": VALUES, "line": VALUES, "name": VALUES}), max_size=2)


@given(VALUES | FRAMES.map(lambda frames: [{"thread_name": None, "frames": frames}]))
def test_whatever_a_users_py_spy_prints_is_a_stack_or_a_reason(value):
    with contextlib.suppress(UnreadableError):
        for file, line, function in py_spy.parse_dump(json.dumps(value)):
            assert (file + function).isprintable() and isinstance(line, int)


def test_a_job_that_has_no_rank_yet_shows_its_python(job):
    job.install("root/usr/local/bin")
    sleeping(job, RANK="")
    assert lines_of(job.watch()) == [[3]]
