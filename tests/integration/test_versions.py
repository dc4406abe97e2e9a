"""The main job, and the proof that a row of make test-matrix tests what it claims."""

import json
import os
import sys

import pytest
from ansible.release import __version__ as imported_core

# ansible-core, and optionally the controller's and the servers' Python.
CLAIMED = os.environ.get("NPUOPS_VERSIONS", "").split()
OLD_FUNCTION = """
import warnings

def old():
    warnings.warn("old() is going away", DeprecationWarning, stacklevel=2)

old()
"""
CANARIES = {
    "filter": OLD_FUNCTION + "class FilterModule:\n    def filters(self): return {'old': str}\n",
    "modules": OLD_FUNCTION + "from ansible.module_utils.basic import AnsibleModule\nAnsibleModule({}).exit_json()\n",
}


def minor(version):
    return ".".join(version.split(".")[:2])


@pytest.mark.skipif(not CLAIMED, reason="only make claims versions, in NPUOPS_VERSIONS")
def test_ansible_and_both_pythons_are_the_versions_claimed(cluster):
    made = cluster({"hardware": "a2"})
    seen = [
        "{{ ansible_version.full }}",
        "{{ lookup('pipe', (ansible_playbook_python | quote) ~ ' -V').split()[1] }}",
        "{{ ansible_facts.python_version }}",
    ]
    made.play([{"setup": {"gather_subset": ["!all", "!min", "platform"]}}, {"set_fact": {"results": seen}}])
    core, controller, server = map(minor, made.results)
    assert [core, controller, server][: len(CLAIMED)] == CLAIMED
    assert [core, controller] == [minor(imported_core), minor(sys.version)], "the unit tests run on other versions"


@pytest.mark.parametrize("inject_facts", ["true", "false"])
def test_the_main_job_runs_without_a_warning(cluster, inject_facts):
    jobs = {
        "train": {"devices": "0-7", "memory_pools": "2GiB"},
        "serve": {"devices": "8-15", "framework": "vllm"},
    }
    bare = {"hardware": "a3", "super_pod": 0, "count": 2, "npu_network": "none"}
    made = cluster(bare, ascend_jobs=jobs, ascend_network={"subnet": "10.20.0.0/16", "gateway": "10.20.0.1"})
    made.environment["ANSIBLE_INJECT_FACT_VARS"] = inject_facts
    runs = [made.bringup(), made.bringup(), made.bringup(playbook="check")]
    assert [run.status for run in runs] == [0, 0, 0]
    assert [run.changed for run in runs[:2]] == [True, False]
    assert [run.output for run in runs if "WARNING" in run] == []
    for job in jobs:
        assert made.table("node1", job) == made.table("node2", job)
        assert [len(server["device"]) for server in made.table(job=job)["server_list"]] == [8, 8]
    assert json.loads((made.directory / "ascend-out/report.json").read_text())["ok"]


def test_a_deprecation_warning_would_be_noticed_on_the_controller_and_on_a_server(cluster, deprecation_log):
    made = cluster({"hardware": "a2"})
    for kind, source in CANARIES.items():
        directory = made.directory / "collections/ansible_collections/npuops/canary/plugins" / kind
        directory.mkdir(parents=True)
        (directory / "old.py").write_text(f"#!/usr/bin/python{source}")
    assert made.play([{"npuops.canary.old": {}, "when": "1 | npuops.canary.old == '1'"}]).status == 0
    logged = deprecation_log.read_text()
    deprecation_log.unlink()
    assert "filter/old.py:7: old() is going away" in logged and "modules/old.py:7: old() is going away" in logged
