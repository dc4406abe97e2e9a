"""npu_facts as an ordinary facts module."""

import json

import yaml

KEEP_FACTS = {"set_fact": {"results": "{{ ansible_facts }}"}}


def test_gather_facts_runs_it_beside_setup(cluster):
    made = cluster({"hardware": "a2"}, ansible_facts_modules=["ansible.builtin.setup", "npuops.ascend.npu_facts"])
    defaults = {
        "npuops.ascend.npu_facts": {"root": "{{ ascend_root }}", "subsets": ["network"]},
        "ansible.builtin.setup": {"gather_subset": ["!all", "!min", "platform"]},
    }
    run = made.play([KEEP_FACTS], gather_facts=True, module_defaults=defaults)
    assert (run.status, run.changed) == (0, False)
    facts = made.results
    assert (facts["ascend"]["subsets"], facts["ascend"]["devices"][7]["ip"]) == (["devices", "network"], "10.20.1.8")
    assert facts["system"] == "Linux"


def test_cached_facts_make_constructed_groups(cluster):
    pods = [{"hardware": "a3", "super_pod": pod} for pod in (0, 1)]
    made = cluster(*pods, {"hardware": "a2"}, {"hardware": "none"})
    made.use_fact_cache()
    assert made.play([], "--check", roles=["npuops.ascend.discover"]).status == 0
    source = {
        "plugin": "ansible.builtin.constructed",
        "keyed_groups": [
            {"prefix": "npu", "key": "ascend.generation | default('none', true)"},
            {"prefix": "super_pod", "key": "[ascend.super_pod_id] | reject('none') | map('string') | list"},
        ],
    }
    (made.folder / "npus.yml").write_text(yaml.safe_dump(source))
    made.ansible("ansible-inventory", "-i", made.inventory, "-i", "npus.yml", "--list", "--output", "groups.json")
    listed = json.loads((made.folder / "groups.json").read_text())
    assert {name: group["hosts"] for name, group in listed.items() if name.startswith(("npu", "super"))} == {
        "npu_a3": ["node1", "node2"],
        "npu_a2": ["node3"],
        "npu_none": ["node4"],
        "super_pod_0": ["node1"],
        "super_pod_1": ["node2"],
    }


def test_a_missing_tool_is_a_warning_and_a_bad_option_a_failure(cluster):
    made = cluster({"hardware": "a2", "missing_tools": ["npu-smi"]})
    run = made.play([KEEP_FACTS], roles=["npuops.ascend.discover"])
    assert run.status == 0 and "Could not read devices: npu-smi is not in" in run
    (result,) = made.module("npu_facts", [{"root": "/no/such/folder"}])
    assert result["failed"] and "Correct ascend_root" in result["msg"]
