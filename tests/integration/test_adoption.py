"""The inventory plugin rank_table."""

import json

import pytest
import yaml

from simulator.cluster import PYTHON
from tests.support.tables import make_group_list, make_table, put


def source(made, table, **options):
    (made.directory / "old.json").write_text(json.dumps(table), encoding="utf-8-sig")
    config = {"plugin": "npuops.ascend.rank_table", "path": "old.json", **options}
    (made.directory / "old.rank_table.yml").write_text(yaml.safe_dump(config))
    made.environment["ANSIBLE_INVENTORY_UNPARSED_FAILED"] = "true"
    return made.directory / "old.rank_table.yml"


def listing(made, inventory):
    run = made.ansible("ansible-inventory", "-i", inventory, "--list", "--output", "listed.json")
    return json.loads((made.directory / "listed.json").read_text()) if run.status == 0 else run


def test_an_adopted_cluster_keeps_its_ranks(cluster):
    made = cluster(
        *({"hardware": "a3", "super_pod": pod, "name": f"10.0.0.{11 + n}"} for n, pod in enumerate((0, 1, 0)))
    )
    pods = {"x": "10.0.0.13", "y-1": "10.0.0.12", "z": "10.0.0.11"}
    job = {"hosts": list(pods.values()), "devices": "4-7", "logical_super_pods": pods, "host_port": 61000}
    made.variables = {"ascend_jobs": {"default": job}}
    old = made.plan().table()
    shuffled = {**old, "server_list": old["server_list"][::-1]}
    compose = {"ansible_connection": "'local'", "ascend_root": f"'{made.root('')}/' ~ ansible_host"}
    made.inventory = source(made, shuffled, compose={**compose, "ansible_python_interpreter": repr(PYTHON)})
    listed = listing(made, made.inventory)
    assert (listed["ascend"]["hosts"], listed["super_pod_y_1"]["hosts"]) == (list(pods.values()), ["10.0.0.12"])
    run = made.bringup(playbook="rank_table")
    assert run.status == 0
    assert made.table("10.0.0.11") == old


def test_ranks_that_cannot_be_kept_need_consent(cluster):
    made = cluster()
    table = put(put(make_table(), "/server_list/0/device/0/rank_id", "1"), "/server_list/0/device/1/rank_id", "0")
    assert "allow_renumbering" in listing(made, source(made, table))
    assert listing(made, source(made, table, allow_renumbering=True))["ascend"]["hosts"] == ["10.0.0.1", "10.0.0.2"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (put(make_table(), "/server_list/1/server_id", "-oProxyCommand=x"), "is not a valid host name"),
        (put(make_table(), "/server_count", "3"), "server_count is 3"),
        (make_group_list(lab=False), "version 1.0 or 1.2"),
    ],
)
def test_a_table_that_cannot_be_adopted_says_why(cluster, table, cause):
    made = cluster()
    assert cause in listing(made, source(made, table))
