"""What Ray's run.sh demands before it starts Ray, and Ray's variables. tests/consumers has the real Ray."""

import os
import subprocess

import pytest

from benchmarks.facts import servers_of
from tests.support.launches import launch
from tests.support.plans import plan

A2 = {"hardware": "a2"}
TOKEN = {"RAY_AUTH_TOKEN": "made-up"}
NOSET = "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES"
RANGES = ("HCCL_HOST_SOCKET_PORT_RANGE", "HCCL_NPU_SOCKET_PORT_RANGE")


def written(cluster, server=A2, **keys):
    made = cluster(server, ascend_jobs={"default": {"framework": "ray", "command": ["true"], **keys}})
    made.write()
    return made


def variables(made):
    return launch(made, script="env.sh", prefix=["bash", "-c", '. "$0" && exec vllm'])[1]


def run(cluster, tmp_path, version, env):
    """The python3 that would start Ray prints the mode instead."""
    made = written(cluster, env={"RAY_TMPDIR": str(tmp_path / "ray"), **env})
    programs = tmp_path / "programs"
    programs.mkdir()
    for name, line in (("ray", f"echo '{version}'"), ("python3", 'echo "$RAY_AUTH_MODE"')):
        (programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (programs / name).chmod(0o755)
    environ = {"PATH": f"{programs}:{os.defpath}", "HOME": str(tmp_path)}
    return subprocess.run([made.file(file="run.sh")], env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("version", "env", "mode"),
    [
        ("2.54.0", TOKEN, "token"),
        ("3.0.0.dev0", TOKEN, "token"),
        ("2.55.1", {"RAY_AUTH_TOKEN_PATH": __file__}, "token"),
        ("2.48.0", {"RAY_AUTH_MODE": "disabled"}, "disabled"),
    ],
)
def test_ray_starts_with_a_token_that_it_checks_or_with_the_users_consent(cluster, tmp_path, version, env, mode):
    assert run(cluster, tmp_path, f"ray, version {version}", env).stdout == f"{mode}\n"


@pytest.mark.parametrize(
    ("version", "env", "fix"),
    [
        ("ray, version 2.48.0", TOKEN, "Install Ray 2.54 or later"),
        ("ray, version 2.53.0", TOKEN, "Install Ray 2.54 or later"),
        ("ray, version 2.9.3", TOKEN, "Install Ray 2.54 or later"),
        ("", TOKEN, "Repair its installation"),
        ("ray, version 2.55.1", {}, "Set RAY_AUTH_TOKEN"),
        ("ray, version 2.55.1", {"RAY_AUTH_TOKEN": " "}, "Set RAY_AUTH_TOKEN"),
        ("ray, version 2.55.1", {**TOKEN, "RAY_AUTH_MODE": True}, "neither token nor disabled"),
    ],
)
def test_a_ray_that_anyone_could_use_does_not_start(cluster, tmp_path, version, env, fix):
    done = run(cluster, tmp_path, version, env)
    assert (done.returncode, done.stdout) == (1, "")
    assert fix in done.stderr and "RAY_AUTH_MODE: disabled" in done.stderr and "made-up" not in done.stderr


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("vllm serve /m", "1"),
        (["bash", "-c", "exec /opt/bin/vllm serve /m"], "1"),
        ("python3 -m vllm.entrypoints.openai.api_server", "1"),
        ("python3 -m verl.trainer.main_ppo rollout.name=vllm", None),
    ],
)
def test_only_vllms_workers_see_all_of_the_jobs_npus(cluster, command, value):
    env = variables(written(cluster, command=command))
    assert (env.get(NOSET), env["VLLM_NO_USAGE_STATS"]) == (value, "1")


@pytest.mark.parametrize(
    ("server", "keys", "ranges"),
    [
        (A2, {}, ["31000-31511"] * 2),
        (A2, {"devices": "5,7"}, ["31320-31383"] * 2),
        (A2, {"devices": "0", "env": {"HCCL_IF_BASE_PORT": 50000}}, [None, "31000-31063"]),
        (A2, {"env": dict.fromkeys(RANGES, "auto")}, ["auto"] * 2),
        ({"hardware": "310b"}, {}, [None] * 2),
    ],
)
def test_hccl_gets_more_than_verls_51_ports(cluster, server, keys, ranges):
    assert list(map(variables(written(cluster, server, **keys)).get, RANGES)) == ranges


def test_hccls_ports_are_refused_to_another_job():
    jobs = {"a": {"devices": "0-3", "framework": "ray"}, "b": {"devices": "4-7", "env": {"MASTER_PORT": 31255}}}
    assert plan(servers_of([A2], ascend_jobs=jobs), parts=["launch"]).refusal("b") == [("port-clash", "node1", None)]
