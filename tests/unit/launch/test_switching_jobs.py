"""One shell sources the env.sh of several jobs in turn."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import Cluster

JOBS = {
    "a": {"devices": "0-1", "framework": "mindie", "env": {"TOKEN": "it's\n$(a)", "THREADS": 1, "PATH": "/a", "E": ""}},
    "b": {"devices": "2-3", "env": {"THREADS": 2}},
    "c": {"devices": "4-5", "framework": "vllm"},
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("jobs"), [{"hardware": "a2", "count": 2}], {"ascend_jobs": JOBS})
    made.write()
    return made


def environment_after(made, script, shell="bash", **own):
    """In the script, $a is job a's env.sh."""
    paths = {job: str(made.file(job=job, file="env.sh")) for job in JOBS}
    argv = [shell, "-euc", f"{script}; exec /usr/bin/env -0"]
    done = subprocess.run(argv, env={"PATH": os.environ["PATH"], **paths, **own}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    found = dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])
    return {name: value for name, value in found.items() if name not in ("_", "SHLVL")}


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from("abc"), min_size=2, max_size=4),
    st.dictionaries(st.sampled_from(["TOKEN", "THREADS", "HOST_IP", "E"]), st.text("x '\"$`\\\n*", max_size=4)),
)
def test_only_the_last_job_counts(made, jobs, own):
    script = "; ".join(f'. "${job}"' for job in jobs)
    assert environment_after(made, script, **own) == environment_after(made, f'. "${jobs[-1]}"', **own)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_the_users_variables_survive_whether_set_before_or_after(made, shell):
    # A plain shell cannot tell where env.sh is.
    script = 'cd() { :; }; IFS=:; . "$a"; export E=later HCCL_EXEC_TIMEOUT=5; . "$c"'
    env = environment_after(made, script, shell, THREADS="8", HCCL_CONNECT_TIMEOUT="600")
    expected = {"THREADS": "8", "HCCL_CONNECT_TIMEOUT": "600", "E": "later", "HCCL_EXEC_TIMEOUT": "5"}
    assert {name: env[name] for name in expected} == expected
    assert (env["PATH"], "TOKEN" in env) == (os.environ["PATH"], False)


def test_a_child_shell_keeps_nothing_of_its_parents_job(made):
    env = environment_after(made, """. "$a"; exec /bin/bash -c '. "$c"; exec /usr/bin/env -0'""")
    assert env == environment_after(made, '. "$c"')
