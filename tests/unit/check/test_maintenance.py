"""ascend_maintenance, in the planner and in check."""

from dataclasses import replace

import pytest

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.cluster import in_maintenance
from plugins.plugin_utils.plan.plan import FILE_PARTS, PARTS
from plugins.plugin_utils.plan.starting import plan_start
from tests.support.checks import changed, discovered, places, run_check
from tests.support.plans import plan

THREE = {"hardware": "a2", "count": 3}
dead_or_alive = pytest.mark.parametrize("dead", [True, False], ids=["dead", "answers"])


def in_repair(made, name, dead):
    return changed(discovered(made), name, dead=dead, ascend_maintenance=True)


def write(made, planned):
    for job in planned.jobs.values():
        for host, files in job.files.items():
            for file in files:
                path = made.file(host, job.name, file.name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
                path.chmod(int(file.mode, 8))


@dead_or_alive
def test_a_new_default_job_leaves_it_out_until_it_is_repaired(cluster, dead):
    made = cluster(THREE)
    first = plan(in_repair(made, "node2", dead), parts=FILE_PARTS)
    assert (first.text, first.server_ids()) == ("", ["10.0.0.11", "10.0.0.13"])
    assert "node2" in first.made.notes[-1]
    write(made, first)

    servers = in_repair(made, "node2", dead)
    assert plan(servers, parts=FILE_PARTS).content() == first.content()
    report = run_check(made, servers, pings="sample")
    assert (report["findings"], report["jobs"]) == ([], {"default": True})
    assert report["maintenance"] == {"node2": {"answered": not dead, "jobs": []}}
    assert {ping["target_host"] for ping in report["pings"]} == {"node1", "node3"}
    assert len(made.plan(*FILE_PARTS).server_ids()) == 3


@dead_or_alive
def test_a_deployed_default_job_never_shrinks_and_is_not_ready_but_check_has_no_finding(cluster, dead):
    made = cluster(THREE, ascend_exports=["slurm"], ascend_command=["train.py"])
    made.write()
    servers = in_repair(made, "node2", dead)
    planned = plan(servers, parts=FILE_PARTS)
    assert planned.refusal() == [("server-maintenance", "node2", None)]
    assert "hosts: [ascend, '!node2']" in planned.text and planned.made.exports == []
    start = plan_start(plan(servers, parts=FILE_PARTS, protect_running_jobs=False).made, servers, False)
    assert (start.jobs, [finding.rule for finding in start.findings]) == ([], ["server-maintenance"])

    report = run_check(made, servers)
    assert (report["ok"], report["findings"], report["jobs"]) == (True, [], {"default": False})
    assert report["maintenance"]["node2"]["jobs"] == ["default"]
    assert run_check(made, servers, limit=["node1"])["jobs"] == {"default": False}


def test_a_job_with_scripts_and_no_table_does_not_shrink_and_one_deployed_without_it_stays_so(cluster):
    made = cluster(THREE)
    for _run in range(2):
        without = plan(in_repair(made, "node2", dead=True), parts=["launch"])
        assert list(without.jobs["default"].files) == ["node1", "node3"]
        write(made, without)
    write(made, plan(discovered(made), parts=["launch"]))
    assert plan(in_repair(made, "node2", dead=True), parts=["launch"]).refusal() == [
        ("server-maintenance", "node2", None)
    ]


def test_the_fix_in_the_error_shrinks_the_job_and_disables_the_old_scripts(cluster):
    made = cluster(THREE)
    made.write()
    made.variables["ascend_jobs"] = {"default": {"hosts": ["ascend", "!node2"]}}
    servers = in_repair(made, "node2", dead=False)
    planned = plan(servers, parts=FILE_PARTS)
    assert (planned.errors, list(planned.jobs["default"].leaving)) == ([], ["node2"])
    assert planned.server_ids() == ["10.0.0.11", "10.0.0.13"]


def test_a_server_that_came_back_with_another_address_and_no_files_is_still_held(cluster):
    made = cluster(THREE)
    made.write()
    servers = changed(discovered(made), "node2", facts={"host_ip": "10.0.0.99"}, ascend_maintenance=True)
    servers["node2"] = replace(servers["node2"], deployed={})
    assert plan(servers, parts=FILE_PARTS).refusal() == [("server-maintenance", "node2", None)]


@dead_or_alive
def test_a_job_that_names_it_is_refused_and_the_others_go_ahead(cluster, dead):
    jobs = {"held": {"hosts": ["node1", "node2"]}, "free": {"hosts": "node3"}}
    made = cluster(THREE, ascend_jobs=jobs, ascend_host_tuning=True)
    planned = plan(in_repair(made, "node2", dead), parts=PARTS)
    assert planned.refusal("held") == [("server-maintenance", "node2", None)]
    assert (planned.server_ids("free"), list(planned.made.tuning)) == (["10.0.0.13"], ["node3"])


def test_its_faults_and_its_versions_count_for_nothing_and_those_of_the_others_do(cluster):
    faulty = {"hardware": "a2", "links_down": [1]}
    made = cluster({"hardware": "a2"}, faulty, faulty)
    servers = changed(discovered(made), "node2", facts={"cann_version": "9.2.0"}, ascend_maintenance="yes")
    assert places(run_check(made, servers)["findings"]) == [("link-down", "node3")]


def test_a_run_of_only_such_servers_fails_since_nothing_was_checked(cluster):
    made = cluster({"hardware": "a2"}, ascend_maintenance=True)
    report = run_check(made)
    assert (report["ok"], places(report["findings"])) == (False, [("not-checked", None)])
    assert made.plan(*FILE_PARTS).refusal() == [("server-maintenance", "node1", None)]


@pytest.mark.parametrize(("value", "meant"), [("true", True), ("False", False), (" no", False), (1, True), ("", False)])
def test_it_is_read_as_ansible_reads_a_switch(value, meant):
    assert in_maintenance("node1", {"ascend_maintenance": value}) is meant


@pytest.mark.parametrize("value", ["RMA 1234", ["node3"]])
def test_another_value_is_refused_with_its_server(value):
    with pytest.raises(AscendError, match=r"node1: ascend_maintenance is .* true or false"):
        in_maintenance("node1", {"ascend_maintenance": value})


def test_a_mistake_in_the_groups_variables_is_not_hidden_by_a_first_server_in_maintenance(cluster):
    made = cluster(THREE, ascend_mode="nonsense")
    assert places(run_check(made, in_repair(made, "node1", dead=True))["findings"]) == [("bad-setting", None)]
