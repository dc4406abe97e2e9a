"""The generated scripts, run by a real shell with fake launchers."""

import json
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import Cluster
from tests.support.launches import launch, seeing
from tests.support.plans import plan
from tests.support.programs import need_namespaces, program

A2 = {"hardware": "a2"}
A3 = {"hardware": "a3", "super_pod": 0}
AWKWARD = {"A": "$(touch x) `id` 'q' \"d\" \\ ~ *\nline {{ 1 }} 中文 \u2018", "B": 400, "C": True, "D": ""}


def written(cluster, *servers, **variables):
    made = cluster(*servers, **variables)
    made.write()
    return made


def test_torchrun_gets_the_ranks_of_the_table(cluster):
    made = written(cluster, A3, {**A3, "super_pod": 1}, A3)
    argv, env = launch(made, "train.py", "a b", name="node2")
    assert argv == [
        *("torchrun", "--nnodes=3", "--node_rank=2", "--nproc_per_node=16"),
        *("--master_addr=10.0.0.11", "--master_port=29500", "train.py", "a b"),
    ]
    expected = {
        "WORLD_SIZE": "48",
        "ASCEND_RT_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "HCCL_IF_IP": "10.0.0.12",
        "HCCL_IF_BASE_PORT": "60000",
        "HCCL_SOCKET_IFNAME": "=eth0",
        "GLOO_SOCKET_IFNAME": "eth0",
        "RANK_TABLE_FILE": str(made.file("node2")),
    }
    assert {name: env[name] for name in expected} == expected
    assert env["CPU_AFFINITY_CONF"].startswith("1,npu0:0-9,npu1:10-19,")
    assert env["CPU_AFFINITY_CONF"].endswith(",npu15:270-279")
    assert not [path for path in made.file().parent.iterdir() if str(made.directory) in path.read_text()]


def test_torch_npu_numbers_a_subset_from_0_and_takes_one_range_each(cluster):
    env = launch(written(cluster, {"hardware": "a2_16"}, ascend_devices="4-5"), "x.py")[1]
    assert (env["ASCEND_RT_VISIBLE_DEVICES"], env["CPU_AFFINITY_CONF"]) == ("4,5", "1,npu0:52-54,npu1:55-57")


def test_logic_ids_are_read_not_taken_for_physical_ones(cluster):
    made = written(cluster, {**A3, "dead_cards": [0]}, ascend_devices="4-7")
    assert launch(made, "x.py")[1]["ASCEND_RT_VISIBLE_DEVICES"] == "2,3,4,5"


def bind_core(argv):
    return list(json.loads(next(word for word in argv if word.startswith("--bind_core=")).partition("=")[2]).items())


def test_msrun_names_devices_by_logic_id_in_numeric_order(cluster):
    argv, env = launch(written(cluster, A3, A3, ascend_framework="mindspore"), "x.py", name="node2")
    assert argv[:4] == ["msrun", "--worker_num=32", "--local_worker_num=16", "--node_rank=1"]
    assert [name for name, _cpus in bind_core(argv)] == [f"device{n}" for n in range(16)]
    assert "CPU_AFFINITY_CONF" not in env
    subset = written(cluster, {"hardware": "a2_16"}, ascend_framework="mindspore", ascend_devices="4-5")
    assert bind_core(launch(subset, "x.py")[0]) == [
        ("device4", ["52-54", "156-158"]),
        ("device5", ["55-57", "159-161"]),
    ]


@pytest.mark.parametrize(
    ("nodes", "visible"), [(range(8), [4, 5, 6, 7]), (range(4, 8), [0, 1, 2, 3]), ([1, 4, 5, 6, 7], [1, 2, 3, 4])]
)
def test_logic_ids_restart_only_in_a_container_that_sees_a_subset(cluster, nodes, visible):
    need_namespaces()
    made = written(cluster, A2, ascend_framework="mindspore", ascend_devices="4-7")
    argv, env = launch(made, "x.py", prefix=seeing(*nodes))
    assert env["ASCEND_RT_VISIBLE_DEVICES"] == ",".join(map(str, visible))
    assert bind_core(argv)[0] == (f"device{visible[0]}", ["96-101"])
    with pytest.raises(RuntimeError, match="Only 2 of the job's 4 NPUs"):
        launch(made, "x.py", prefix=seeing(4, 5))


def test_vllm_runs_across_servers_without_a_table(cluster):
    made = written(cluster, A2, A2, ascend_framework="vllm", ascend_devices="4-7")
    shared = "vllm serve /m --tensor-parallel-size 4 --data-parallel-size 2 --data-parallel-size-local 1"
    rest = "--data-parallel-address 10.0.0.11 --data-parallel-rpc-port 13393"
    rest += ' --additional-config {"enable_cpu_binding": false} -x'
    head, env = launch(made, "/m", "-x", RANK_TABLE_FILE="/stale.json")
    assert " ".join(head) == f"{shared} --host 10.0.0.11 --port 8004 {rest}"
    assert (
        " ".join(launch(made, "/m", "-x", name="node2")[0])
        == f"{shared} --headless --data-parallel-start-rank 1 {rest}"
    )
    assert ("RANK_TABLE_FILE" in env, env["CPU_AFFINITY_CONF"][:13]) == (False, "1,npu0:96-101")


@pytest.mark.parametrize(
    ("arguments", "ours"),
    [
        (["--additional-config", '{"x": 1}'], False),
        (["--additional_config", '{"enable_cpu_binding": false}'], True),
        (["--data-parallel-size-local", "2"], False),
    ],
)
def test_exactly_one_binder_is_active_under_vllm(cluster, arguments, ours):
    argv, env = launch(written(cluster, A2, ascend_framework="vllm"), "/m", *arguments)
    assert ("CPU_AFFINITY_CONF" in env, '"enable_cpu_binding": false' in " ".join(argv)) == (ours, ours)


@pytest.mark.parametrize("framework", ["torch", "mindspore", "vllm"])
def test_without_our_binding_the_frameworks_own_is_left_alone(cluster, framework):
    argv, env = launch(written(cluster, A2, ascend_framework=framework, ascend_cpu_binding=False), "x")
    assert "CPU_AFFINITY_CONF" not in env
    assert not [word for word in argv if "bind_core" in word or "cpu_binding" in word]


def test_docker_gets_the_jobs_npus_the_driver_and_the_directory(cluster):
    made = written(cluster, A2, ascend_devices="4-5")
    nodes = ("davinci4", "davinci5", "davinci_manager", "devmm_svm", "hisi_hdc")
    mounts = ("/usr/local/Ascend/driver", "/usr/local/bin/npu-smi", "/etc/ascend_install.info", "/etc/hccn.conf")
    assert launch(made, "-it", "image", script="docker.sh")[0] == [
        *("docker", "run", "--net=host", "--shm-size=512g"),
        *(f"--device=/dev/{node}" for node in nodes),
        *(f"--volume={path}:{path}:ro" for path in mounts),
        f"--volume={made.file().parent}:/etc/npuops/default:ro",
        *("-it", "image"),
    ]


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    """A cluster of one server with its files written, and that server as discovery found it."""
    made = Cluster(tmp_path_factory.mktemp("env"), [{"hardware": "310b"}], {})
    made.write()
    return made, made.servers(["launch"])["node1"]


@settings(max_examples=15)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("$`'\"\\\n!{}")))
def test_any_value_stays_text(small_server, text):
    made, server = small_server
    server = replace(server, variables={**server.variables, "ascend_env": {**AWKWARD, "E": text}})
    made.file(file="env.sh").write_bytes(plan({"node1": server}, parts=["launch"]).content(name="env.sh"))
    env = launch(made, "x.py")[1]
    assert [env[name] for name in "ABCDE"] == [AWKWARD["A"], "400", "true", "", text]


def test_env_sh_works_in_a_plain_shell_under_set_eu(cluster):
    made = cluster(A2)
    made.described.servers[0].vars["ascend_config_dir"] = str(made.root() / "etc/npuops")
    made.write()
    script = 'set -eu; . "$0"; echo "$NODE_RANK $RANK_TABLE_FILE"'
    done = subprocess.run(["sh", "-c", script, made.file(file="env.sh")], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"0 {made.file()}\n", "")


@pytest.mark.parametrize("framework", ["torch", "mindspore", "vllm", "mindie"])
def test_shellcheck_passes_on_every_script(cluster, framework):
    made = written(cluster, A2, A2, ascend_framework=framework, ascend_env=AWKWARD, ascend_numa_config=True)
    scripts = [*made.file().parent.glob("*.sh"), *made.file("node2").parent.glob("*.sh")]
    done = subprocess.run([program("shellcheck"), *scripts], capture_output=True, text=True)
    assert (len(scripts), done.stdout) == (6, "")


def test_vllms_start_rank_follows_the_callers_replicas(cluster):
    made = written(cluster, A2, A2, ascend_framework="vllm")
    argv = launch(made, "/m", "--data-parallel-size", "4", "--data-parallel-size-local=2", name="node2")[0]
    assert "--data-parallel-start-rank 2" in " ".join(argv)


@pytest.mark.parametrize("framework", ["torch", "mindspore", "custom"])
def test_ranks_on_several_servers_get_time_to_connect_unless_the_user_says_otherwise(cluster, framework):
    made = written(cluster, A2, A2, ascend_framework=framework)
    assert launch(made, "vllm")[1]["HCCL_CONNECT_TIMEOUT"] == "600"
    assert launch(made, "vllm", HCCL_CONNECT_TIMEOUT="150")[1]["HCCL_CONNECT_TIMEOUT"] == "150"
    made = written(cluster, A2, A2, ascend_framework=framework, ascend_env={"HCCL_CONNECT_TIMEOUT": 200})
    assert launch(made, "vllm", HCCL_CONNECT_TIMEOUT="150")[1]["HCCL_CONNECT_TIMEOUT"] == "200"


@pytest.mark.parametrize(
    ("server", "variables", "ranges"),
    [
        (A2, {}, ["60064-60095", "16730-16761"]),
        (A3, {"ascend_framework": "custom"}, ["60064-60095", "16730-16761"]),
        (A2, {"ascend_env": {"HCCL_IF_BASE_PORT": 50000}}, [None, "16730-16761"]),
        (A2, {"ascend_setup": "HCCL_IF_BASE_PORT=50000"}, [None, "16730-16761"]),
        ({"hardware": "910a"}, {}, [None, None]),
    ],
)
def test_port_ranges_are_for_a2_and_a3_and_outrank_no_port_of_the_users(cluster, server, variables, ranges):
    env = launch(written(cluster, server, ascend_devices="2-3", **variables), "vllm")[1]
    assert [env.get(f"HCCL_{side}_SOCKET_PORT_RANGE") for side in ("HOST", "NPU")] == ranges


def test_msrun_waits_for_its_workers_and_logs_beside_cann(cluster):
    argv = launch(written(cluster, A2, ascend_framework="mindspore"), "x.py", ASCEND_PROCESS_LOG_PATH="/a b")[0]
    assert {"--join=True", "--log_dir=/a b/msrun"} <= set(argv)


def test_msrun_is_refused_uneven_servers(cluster):
    job = {"framework": "mindspore", "allow_uneven": True, "devices": {"node1": "all", "node2": "0-3"}}
    planned = cluster(A2, A2, ascend_jobs={"default": job}).plan("rank_table", "launch")
    assert planned.refusal("default") == [("uneven-servers", "node2", None)]


def test_a_scripts_options_are_kept_from_the_launcher_and_the_launchers_are_not(cluster):
    made = written(cluster, A2)
    assert launch(made, "x.py", "--master", "1")[0][-4:] == ["--", "x.py", "--master", "1"]
    assert "--" not in launch(made, "--max-restarts=1", "x.py")[0]
