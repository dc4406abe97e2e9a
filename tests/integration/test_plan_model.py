"""The playbook plan_model and the placement filters, through Ansible."""

import json

from tests.unit.placement.configs import DENSE, MIXTRAL
from tests.unit.placement.oracle import chain

# 612 GiB in bf16: too much for one A2 server.
LARGE = {**DENSE, "num_hidden_layers": 144, "hidden_size": 16384, "intermediate_size": 32768, "num_key_value_heads": 8}


def save(made, config, encoding="utf-8"):
    (made.folder / "model").mkdir()
    (made.folder / "model" / "config.json").write_text(json.dumps(config, indent=2), encoding=encoding)


def test_a_described_cluster_needs_no_inventory(cluster):
    made = cluster({"hardware": "none"})
    save(made, MIXTRAL, "utf-16")
    given = "ascend_model_config=model ascend_plan_npus_per_server=8 ascend_plan_memory_gib=32 ascend_model_dtype=W8A8"
    run = made.ansible("ansible-playbook", "npuops.ascend.plan_model", "-e", given)
    assert (run.status, run.changed) == (0, False)
    assert "fits in w8a8 on 1 server of 8 x 32 GiB: TP 8, PP 1, DP 1, EP 8." in run
    assert "stage layers weights KV cache overhead total spare" in run and "Assumed: Inference only" in run


def test_the_discovered_cluster_is_planned_without_its_dead_server(cluster):
    made = cluster({"hardware": "a2", "unreachable": True}, {"hardware": "a2", "count": 2})
    path = "/etc/config.json"
    (made.root("node3") / "etc" / "config.json").write_text(json.dumps(LARGE))
    run = made.bringup("--check", playbook="plan_model", ascend_model_config=path, ascend_model_host="node3")
    assert run.status == 0 and "node1: discovery failed" in run
    assert "on 2 servers of 8 x 64 GiB (node2, node3): TP 8, PP 2" in run and "VLLM_PP_LAYER_PARTITION=72,72" in run


def test_a_model_that_does_not_fit_fails_the_run_with_remedies(cluster):
    made = cluster({"hardware": "a2"})
    save(made, LARGE)
    run = made.bringup(playbook="plan_model", ascend_model_config="model/config.json")
    assert run.status != 0 and "Use 2 servers." in run and "Use weights quantised to w8a8." in run


def test_a_described_cluster_calls_no_tool_and_a_missing_file_is_named(cluster):
    made = cluster({"hardware": "a2"})
    described = {"ascend_plan_npus_per_server": 8, "ascend_plan_memory_gib": 64}
    run = made.bringup("--limit", "node1", playbook="plan_model", ascend_model_config="nothing.json", **described)
    assert run.status != 0 and "nothing.json cannot be read: No such file" in run
    assert made.calls() == []


def test_a_fault_is_named_by_its_variable(cluster):
    made = cluster({"hardware": "a2"})
    save(made, DENSE)
    given = {"playbook": "plan_model", "ascend_model_config": "model", "ascend_plan_memory_gib": 64}
    assert "ascend_plan_npus_per_server is missing" in made.bringup(**given)
    assert "'node11', which is not in the inventory. Did you mean node1?" in made.bringup(
        ascend_model_host="node11", **given
    )


def test_the_filters_take_files_variables_and_facts(cluster):
    made = cluster({"hardware": "a2"})
    save(made, DENSE, "utf-8-sig")
    results = {
        "size": "{{ lookup('file', 'model/config.json') | npuops.ascend.model_size }}",
        "model": "{{ config | npuops.ascend.plan_model(facts=ansible_facts.ascend) }}",
        "graph": "{{ graph | npuops.ascend.partition_graph('pipeline', facts={'n': ansible_facts.ascend}) }}",
    }
    variables = {"config": DENSE, "graph": chain(8, [], output=0)}
    run = made.play([{"set_fact": {"results": results}}], roles=["npuops.ascend.discover"], vars=variables)
    assert run.status == 0
    assert (made.results["size"]["layers"], made.results["model"]["tp"]) == (12, 8)
    assert [part["devices"] for part in made.results["graph"]["partitions"]] == [[n] for n in range(8)]
