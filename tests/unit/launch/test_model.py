"""What each framework is told about the split of a job's `model`."""

import json

import pytest

from tests.support.launches import launch

# The shapes of Llama 3.1 70B and of Mixtral 8x7B.
DENSE = {
    "model_type": "llama",
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
MOE = {**DENSE, "model_type": "mixtral", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
MOE.update(num_attention_heads=32, num_local_experts=8, num_experts_per_tok=2, vocab_size=32000)


def with_config(config, **entry):
    return {"hardware": "a2", "files": {"data/m/config.json": json.dumps(config)}, **entry}


def job(cluster, config, framework, servers=2, devices="all", **options):
    definition = {"framework": framework, "devices": devices, "model": {"config": "/data/m", **options}}
    return cluster(with_config(config, count=servers), ascend_jobs={"default": definition})


def test_vllm_gets_its_replicas_start_ranks(cluster):
    made = job(cluster, MOE, "vllm", devices="0-3", tp=2)
    made.write()
    argv, env = launch(made, "/data/m", name="node2")
    line = " ".join(argv)
    assert (
        "--tensor-parallel-size 2 --pipeline-parallel-size 1 --data-parallel-size 4 --data-parallel-size-local 2"
        in line
    )
    assert "--enable-expert-parallel --headless --data-parallel-start-rank 2" in line
    assert ("CPU_AFFINITY_CONF" in env, "enable_cpu_binding" in line) == (False, False)


def test_vllm_gets_a_pipeline_across_servers(cluster):
    made = job(cluster, DENSE, "vllm", devices="0-1")
    made.write()
    argv, env = launch(made, "/data/m", name="node2")
    assert "--tensor-parallel-size 2 --pipeline-parallel-size 2" in " ".join(argv)
    assert "--headless --nnodes 2 --node-rank 1 --master-addr 10.0.0.11 --master-port 29500" in " ".join(argv)
    assert sum(map(int, env["VLLM_PP_LAYER_PARTITION"].split(","))) == 80


@pytest.mark.parametrize(
    ("framework", "variable", "text"),
    [
        ("torch", "NPUOPS_MODEL_ARGS", "--tensor-model-parallel-size 8"),
        ("mindspore", "NPUOPS_MODEL_CONFIG", '"model_parallel": 8'),
    ],
)
def test_the_training_frameworks_get_the_split_in_a_variable(cluster, framework, variable, text):
    made = job(cluster, DENSE, framework, servers=1)
    made.write()
    assert text in launch(made, "x.py")[1][variable]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"servers": 1, "devices": "0-1"}, "would make it fit"),
        ({"dtyp": "w8a8"}, "dtype"),
        ({"devices": {"node1": 0, "node2": "all"}}, "same number"),
    ],
)
def test_a_job_whose_model_cannot_fit_is_refused(cluster, options, cause):
    planned = job(cluster, DENSE, "torch", **options).plan("launch")
    assert planned.refusal() == [("model-refused", None, None)]
    assert cause in planned.text


@pytest.mark.parametrize(
    ("second", "cause"), [(with_config(MOE), "differs between node1, node2"), ({"hardware": "a2"}, "neither on node2")]
)
def test_every_server_must_have_the_same_model(cluster, second, cause):
    assert cause in cluster(with_config(DENSE), second, ascend_model="/data/m").plan("launch").text


@pytest.mark.parametrize(("devices", "tp"), [("8-15", "8"), ("4-11", "4")])
def test_tensor_parallelism_stays_within_one_hccs_group_of_the_jobs_npus(cluster, devices, tp):
    definition = {"framework": "vllm", "devices": devices, "model": "/data/m"}
    made = cluster(with_config(DENSE, hardware="a2_16"), ascend_jobs={"default": definition})
    made.write()
    argv, _env = launch(made, "/data/m")
    assert argv[argv.index("--tensor-parallel-size") + 1] == tp


def test_a_value_of_env_reaches_vllm_without_being_written_to_run_sh(cluster):
    made = job(cluster, DENSE, "vllm", devices="0-1")
    made.variables["ascend_env"] = {"MASTER_ADDR": "head.example"}
    made.write()
    assert "--master-addr head.example --master-port 29500" in " ".join(launch(made, "/data/m", name="node2")[0])
    assert "head.example" not in made.file("node2", file="run.sh").read_text()
