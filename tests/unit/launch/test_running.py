"""What a job says it runs: setup, command and workdir, and CANN's environment, under a real shell."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.cluster import Member
from plugins.plugin_utils.jobs.job import Job
from plugins.plugin_utils.options import read_setting
from plugins.plugin_utils.plan.records import shared_digests
from tests.support.clusters import Cluster
from tests.support.launches import launch
from tests.support.plans import plan
from tests.support.programs import program

SMALL = {"hardware": "310b"}
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("$`'\"\\\n!{}*~=- "))
# As the real ones, these read their arguments and unset variables, reset a setting, and hold commands that fail.
CANN = """
false | true; grep -q no /dev/null
export ASCEND_HOME_PATH=${BASH_SOURCE%/*} LD_LIBRARY_PATH=/cann/lib64:$LD_LIBRARY_PATH SEEN="$SEEN$*"
[ -d /nowhere ] && echo never
"""
ATB = """
export ATB_HOME_PATH=${BASH_SOURCE%/*} LD_LIBRARY_PATH=/atb/lib:$LD_LIBRARY_PATH LCCL_DETERMINISTIC=0 ATB_SAW="$*"
until [[ -z "$1" ]]; do shift; done
"""


def job(cluster, **keys):
    made = cluster(SMALL, ascend_jobs={"default": {"framework": "custom", "command": ["torchrun"], **keys}})
    made.write()
    return made


def install(base, part, text):
    (base / part).mkdir(parents=True, exist_ok=True)
    (base / part / "set_env.sh").write_text(text)
    return str(base / part)


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("running"), [SMALL], {})
    made.write()
    return made, made.servers(["launch"])["node1"]


@settings(max_examples=20)
@given(st.sampled_from(["torch", "mindspore", "custom"]), st.lists(TEXT, max_size=4))
@example("custom", ["", " a ", "$HOME", "*", '{"a": 1}', "[1]", "=x", "~", "--"])
def test_arguments_reach_the_program_as_written(small_server, framework, words):
    made, server = small_server
    command = ["docker", *words]
    variables = {"ascend_framework": framework, "ascend_command": command, "ascend_setup": "set -- other; IFS=o"}
    planned = plan({"node1": replace(server, variables={**server.variables, **variables})}, parts=["launch"])
    for name in ("env.sh", "run.sh"):
        made.file(file=name).write_bytes(planned.content(name=name))
    assert launch(made)[0][-len(command) :] == command
    assert launch(made, "vllm", *words)[0][-len(command) :] == ["vllm", *words]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("command", "t.py '$HOME' *.txt a#1", ("t.py", "$HOME", "*.txt", "a#1")),
        ("command", ["t.py", 3, 0.5, "010", ""], ("t.py", "3", "0.5", "010", "")),
        ("command", "[t.py, --epochs, 3]", ("t.py", "--epochs", "3")),
        ("setup", "[ -d /data ]", ("[ -d /data ]",)),
        ("setup", '["a", "b c"]', ("a", "b c")),
        ("volumes", "/a:/a:ro,z, cache:/b", ("/a:/a:ro,z", "cache:/b")),
        ("container_options", "--ulimit memlock=-1", ("--ulimit", "memlock=-1")),
        ("on_boot", "yes", True),
    ],
)
def test_the_ways_to_write_a_key(key, value, expected):
    assert read_setting(key, value, key) == expected


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("command", ["t.py", True], r"command\[1\] is True.*in quotes"),
        ("command", ["t.py", {"a": 1}], r"command\[1\] .*in quotes"),
        ("command", ["t.py", None], r"command\[1\] "),
        ("command", ["a\0"], "NUL"),
        ("setup", [{"echo a": "b"}], r"setup\[0\] .*in quotes"),
        ("volumes", [{"/a": "/a"}], "no space after a colon"),
        ("workdir", "project", "absolute path"),
        ("image", "--privileged", "container image"),
        ("image", "image bash", "container image"),
    ],
)
def test_a_value_that_cannot_run_as_written_is_refused(key, value, message):
    with pytest.raises(AscendError, match=message):
        read_setting(key, value, key)


def test_servers_must_agree_on_what_runs_but_not_on_booting():
    plain = Job("a", (Member("node1"),))
    keys = {"setup": ("a",), "command": ("a",), "workdir": "/a", "image": "a", "volumes": ("a",), "on_boot": True}
    keys["container_options"] = ("a",)
    digests = {key: shared_digests(replace(plain, **{key: keys[key]}), b"table")["run.sh"] for key in keys}
    assert digests["on_boot"] == shared_digests(plain, b"table")["run.sh"]
    assert len(set(digests.values())) == len(keys)


@pytest.mark.parametrize("part", ["cann", "ascend-toolkit", "nnae", "nnrt"])
def test_cann_and_atb_are_loaded_once_and_see_no_arguments(cluster, part):
    made = job(cluster)
    base = made.root() / "usr/local/Ascend"
    homes = [install(base, part, CANN), install(base, "nnal/atb", ATB)]
    # MindIE 3.0's would empty /dev/shm.
    install(base, "mindie", "exit 1")
    argv, env = launch(made, "torchrun", "--cxx_abi=0")
    assert [argv, env["SEEN"], env["ATB_SAW"]] == [["torchrun", "--cxx_abi=0"], "", ""]
    assert [env["ASCEND_HOME_PATH"], env["ATB_HOME_PATH"]] == homes
    assert env["LD_LIBRARY_PATH"] == launch(made, **env)[1]["LD_LIBRARY_PATH"] == "/atb/lib:/cann/lib64:"


def test_cann_is_found_in_the_users_home(cluster, tmp_path):
    home = install(tmp_path / "Ascend", "cann", CANN)
    assert launch(job(cluster), HOME=str(tmp_path))[1]["ASCEND_HOME_PATH"] == home


def test_a_cann_that_setup_loads_is_the_only_one(cluster, tmp_path):
    own = install(tmp_path, "own", CANN + ":")
    made = job(cluster, setup=[f". {own}/set_env.sh"])
    install(made.root() / "usr/local/Ascend", "cann", CANN)
    env = launch(made)[1]
    assert (env["ASCEND_HOME_PATH"], env["LD_LIBRARY_PATH"], env["SEEN"]) == (own, "/cann/lib64:", "")


@pytest.mark.parametrize(
    ("keys", "shell"),
    [
        ({"env": {"LCCL_DETERMINISTIC": 1}, "setup": "export LCCL_DETERMINISTIC=2"}, {}),
        ({"setup": "export LCCL_DETERMINISTIC=1"}, {"LCCL_DETERMINISTIC": "2"}),
        ({}, {"LCCL_DETERMINISTIC": "1"}),
    ],
)
def test_env_beats_setup_which_beats_the_shell_which_beats_set_env(cluster, keys, shell):
    made = job(cluster, **keys)
    install(made.root() / "usr/local/Ascend", "nnal/atb", ATB)
    assert launch(made, **shell)[1]["LCCL_DETERMINISTIC"] == "1"


def test_a_search_path_in_env_still_gets_canns_libraries(cluster):
    made = job(cluster, env={"LD_LIBRARY_PATH": "/mine"})
    install(made.root() / "usr/local/Ascend", "cann", CANN)
    assert launch(made)[1]["LD_LIBRARY_PATH"] == "/cann/lib64:/mine"


def test_setup_is_one_script_that_sees_and_may_replace_the_jobs_variables(cluster, tmp_path):
    setup = ["set -u", 'if [ "$NODE_RANK" = 0 ]; then', "declare -x HCCL_IF_IP=10.9.9.9", "fi", "[ -e /no ] && . /no"]
    made = job(cluster, setup=[f"mkdir '{tmp_path}/a $b'", *setup], workdir=f"{tmp_path}/a $b")
    env = launch(made)[1]
    assert (env["HCCL_IF_IP"], env["PWD"]) == ("10.9.9.9", f"{tmp_path}/a $b")


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ({"setup": ["(exit 7)", "true"]}, 7, "setup failed with exit status 7"),
        ({"setup": ". /no/activate\ntrue"}, 1, "setup failed with exit status 1"),
        ({"setup": "if true"}, 2, "setup failed with exit status 2"),
        ({"workdir": "/no/such"}, 1, "workdir cannot be entered"),
        ({"command": []}, 1, "Set command in the job"),
        ({"command": ["sh", "-c", "echo mine >&2; exit 9"]}, 9, "mine"),
    ],
)
def test_a_failure_ends_run_sh_with_its_status(cluster, keys, status, message):
    made = job(cluster, **{"command": "echo started", **keys})
    done = subprocess.run([made.file(file="run.sh")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_sbatchs_copy_runs_the_script_of_the_server_that_it_is_on(cluster, tmp_path):
    made = cluster(SMALL, ascend_framework="custom", ascend_command="printenv NPUOPS_JOB_DIR")
    made.described.servers[0].vars["ascend_config_dir"] = str(made.root() / "etc/npuops")
    made.write()
    copy = shutil.copy(made.file(file="run.sh"), tmp_path / "slurm_script")
    assert subprocess.check_output([copy], text=True) == f"{made.file().parent}\n"
    assert subprocess.check_output([copy, "echo", "a  b"], text=True) == "a  b\n"
    made.file(file="env.sh").unlink()
    assert "env.sh: No such file" in subprocess.run([copy], capture_output=True, text=True, timeout=60).stderr


def test_docker_sh_runs_run_sh_in_the_jobs_image(cluster):
    made = job(cluster, image="a:1", volumes=["/my data:/data"], container_options=["--shm-size", "2g", "-e", "A=$B"])
    argv = launch(made, "--rm", script="docker.sh")[0]
    assert argv[:4] == ["docker", "run", "--net=host", "--shm-size=512g"]
    assert argv[argv.index("--rm") - 3 :] == [
        f"--volume={made.file().parent}:/etc/npuops/default:ro",
        *("--pull=never", "--env=NPUOPS_KEEP_CONTAINER=1"),
        *("--rm", "--volume=/my data:/data", "--shm-size", "2g", "-e", "A=$B", "a:1", "/etc/npuops/default/run.sh"),
    ]
    script = made.file(file="docker.sh")
    environment = {"PATH": f"{made.directory}/bin:{os.defpath}"}
    as_text = subprocess.check_output(["bash", "-c", script.read_text(), script, "--rm"], env=environment)
    assert json.loads(as_text)[0][1:] == argv[1:]


@pytest.mark.parametrize("options", ["--ipc=host", "--ipc host"])
def test_the_hosts_shared_memory_gets_no_size(cluster, options):
    argv = launch(job(cluster, image="a", container_options=options), script="docker.sh")[0]
    assert not [word for word in argv if "shm" in word]


def test_docker_sh_sources_only_an_operators_sh_that_others_cannot_change(cluster, tmp_path):
    made = job(cluster, image="a")
    operators = made.file().parents[1] / "operators.sh"
    operators.write_text("ASCEND_CUSTOM_OPP_PATH=/vendor")
    assert "--volume=/vendor:/vendor:ro" in launch(made, script="docker.sh")[0]
    operators.chmod(0o666)
    with pytest.raises(RuntimeError, match=r"Another user can change .*operators\.sh"):
        launch(made, script="docker.sh")

    # A link in the script's place does not lead to another operators.sh.
    (tmp_path / "own/job").mkdir(parents=True)
    (tmp_path / "own/operators.sh").write_text("ASCEND_CUSTOM_OPP_PATH=/own")
    made.file(file="docker.sh").symlink_to(shutil.move(made.file(file="docker.sh"), tmp_path / "own/job"))
    assert "--volume=/own:/own:ro" not in launch(made, script="docker.sh")[0]


def test_shellcheck_passes_with_every_key_set(cluster):
    awkward = "$a `b` 'c' \\ 中"
    lists = dict.fromkeys(("setup", "command", "volumes", "container_options"), (awkward,))
    made = job(cluster, **lists, workdir=f"/{awkward}", image="a:1", env={"A": 1})
    done = subprocess.run([program("shellcheck"), *made.file().parent.glob("*.sh")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
