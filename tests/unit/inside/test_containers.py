"""docker.sh of a job with an image: its engine, and the life of its container."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.unit.check.test_job_versions import put


def engine_calls(made, tmp_path, installed, version="podman version 4.3.1", **environ):
    """With only these engines on the PATH. Each prints its name and arguments, and has no image."""
    for name in ("bash", "dirname"):
        put(tmp_path / "bin" / name, f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n', 0o755)
    for name in installed.split():
        script = f'#!/bin/sh\ncase $1 in --version) echo {version};; image) exit 1;; *) echo {name} "$@";; esac\n'
        put(tmp_path / "bin" / name, script, 0o755)
    environ["PATH"] = str(tmp_path / "bin")
    done = subprocess.run([made.file(job="j", file="docker.sh")], env=environ, capture_output=True, text=True)
    return done.stdout.split() or done.returncode


@pytest.mark.parametrize(
    ("key", "installed", "environ", "chosen"),
    [
        (None, "docker podman", {}, "docker"),
        (None, "podman", {}, "podman"),
        ("podman", "docker podman", {}, "podman"),
        ("podman", "own podman", {"DOCKER": "own"}, "own"),
    ],
)
def test_the_engine_is_the_jobs_and_is_told_not_to_pull(deployed, tmp_path, key, installed, environ, chosen):
    words = engine_calls(deployed(image="a:1", container_engine=key), tmp_path, installed, **environ)
    assert words[:2] == [chosen, "run"] and "--pull=never" in words


def test_the_users_own_pull_comes_later_and_an_old_docker_pulls_nothing_either(deployed, tmp_path):
    made = deployed(image="a:1", container_options="--pull=always")
    words = engine_calls(made, tmp_path, "docker", "Docker version 20.10.24, build 297e128")
    assert [word for word in words if word.startswith("--pull")] == ["--pull=never", "--pull=always"]
    assert engine_calls(made, tmp_path, "docker", "Docker version 18.09.0, build 4d60db4") == 125


@pytest.fixture
def container(deployed, docker, tmp_path):
    """Starts a shell line as the job's command, in an image with or without Python."""
    started = []

    def start(line, has_python=True):
        options = []
        if not has_python:
            for name in ("bash", "dirname", "readlink", "sleep"):
                put(tmp_path / "few" / name, f'#!/bin/sh\nexec /usr/bin/{name} "$@"\n', 0o755)
            options = [f"--volume={tmp_path}/few:/few", "--env=PATH=/few"]
        made = deployed(image="a:1", command=["bash", "-c", line], devices="0-1")
        command = [made.file(job="j", file="docker.sh"), "--name=c", *options]
        started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    subprocess.run([os.environ["DOCKER"], "rm", "--force", "c"], check=True)
    for process in started:
        process.communicate()


@pytest.mark.parametrize(
    ("line", "has_python", "output", "status"),
    [
        ("(sleep 0.3; echo late) &", True, "late\n", 0),
        ("(sleep 0.3; exit 7) &", True, "", 7),
        ("sleep 600 & exit 3", True, "", 3),
        ("trap 'exit 0' TERM; sleep 600 & sleep 0.3; kill $PPID; wait", True, "", 0),
        ('echo "[$LC_CTYPE$NPUOPS_KEEP_CONTAINER]"', True, "[]\n", 0),
        ("sleep 600 &", False, "", 1),
        ("echo done", False, "done\n", 0),
        ("sleep 600 & kill $!", True, "", 0),
    ],
)
def test_work_in_the_background_is_waited_for_or_is_no_success(container, line, has_python, output, status):
    process = container(line, has_python)
    assert (process.communicate(timeout=60)[0], process.returncode) == (output, status)


@pytest.mark.parametrize(("ending", "has_python"), [("", True), ("&", True), ("", False)])
def test_term_reaches_the_program(container, ending, has_python):
    # In the background, it waits until its parent has gone.
    wait = "while kill -0 $$ 2>/dev/null; do sleep 0.05; done; sleep 0.2;" if ending else ""
    line = f"{{ trap 'echo saved; exit 5' TERM; {wait} echo ready; sleep 600 >/dev/null & wait; }} {ending}"
    process = container(line, has_python)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGTERM)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("saved\n", 5)
