"""The roles inside someone else's playbook: their results, their failures, their tags and their variables."""

import json
import re

import pytest

from tests.support.guides import example
from tests.support.readers import Reader

A2 = {"hardware": "a2"}
DEAD = {**A2, "unreachable": True}
BRINGUP = "npuops.ascend.bringup"
# Saves every host's result, also that of a host that has failed.
SAVE = {
    "set_fact": {
        "results": "{{ groups.ascend | map('extract', hostvars, ['ansible_facts', 'ascend_result']) | list }}",
    }
}


def failed_hosts(run):
    """Those that the recap counts as failed or unreachable."""
    recap = re.findall(r"(\S+) +: ok=.* unreachable=(\d+) +failed=(\d+)", run.output)
    assert recap
    return [host for host, unreachable, failed in recap if int(unreachable) + int(failed)]


def files(made):
    """Every part also writes the record."""
    return sorted(path.name for path in made.file().parent.glob("*") if path.name != "job.json")


def test_a_dead_server_fails_alone_and_every_host_has_its_result(cluster):
    jobs = {"a": {"hosts": ["node3", "node1"], "devices": "0-3"}, "b": {"hosts": ["node1", "node2"], "devices": "4-7"}}
    made = cluster(A2, DEAD, A2, ascend_jobs=jobs)
    made.environment["ANSIBLE_PRIVATE_ROLE_VARS"] = "1"
    run = made.play([SAVE], roles=[BRINGUP])
    assert (run.status, failed_hosts(run)) == (2, ["node2"])
    assert set(re.findall(r"fatal: \[(\w+)\]", run.output)) == {"node2"}
    assert run.output.count("job b, node2: The server is unreachable") == 1

    def place(host, job, ready, rank):
        return {"ready": ready, "directory": str(made.file(host, job).parent), "node_rank": rank}

    assert made.results == [
        {"ok": False, "jobs": {"a": place("node1", "a", True, 1), "b": place("node1", "b", False, None)}},
        {"ok": False, "jobs": {"b": {"ready": False, "directory": "/etc/npuops/b", "node_rank": None}}},
        {"ok": False, "jobs": {"a": place("node3", "a", True, 0)}},
    ]


def test_the_guides_play_goes_on_with_the_jobs_that_are_ready(cluster):
    made = cluster(A2, A2, ascend_jobs={"good": {"hosts": "node2"}, "bad": {"hosts": "node1", "devices": 99}})
    run = Reader(made).playbook(example("docs/playbooks.md", "ascend_fail_on: never"))
    assert (run.status, failed_hosts(run)) == (0, [])
    assert f"Rank 0 of good: {made.file('node2', 'good', 'run.sh')}" in run
    assert "of bad:" not in run and "job bad, node1: The server has no NPU 99" in run


def test_check_fails_the_server_at_fault_and_only_the_jobs_on_its_npu_are_not_ready(cluster):
    jobs = {"low": {"devices": "0-3"}, "high": {"devices": "4-7"}}
    faulty = {**A2, "links_down": [5]}
    slow = {**A2, "ports": {1: {"speed": 100000}}}
    made = cluster(A2, faulty, slow, ascend_jobs=jobs, ascend_pings="none")
    made.write()
    made.environment["ANSIBLE_PRIVATE_ROLE_VARS"] = "1"
    run = made.play([SAVE], roles=["npuops.ascend.check"])
    assert failed_hosts(run) == ["node2"]
    for rank, result in enumerate(made.results):
        found = {name: (job["ready"], job["node_rank"]) for name, job in result["jobs"].items()}
        assert (result["ok"], found) == (False, {"low": (True, rank), "high": (False, rank)})

    assert failed_hosts(made.bringup(playbook="check", ascend_fail_on="warning")) == ["node2", "node3"]
    passed = made.bringup(playbook="check", ascend_fail_on="never")
    assert passed.status == 0 and "The link of NPU 5 is down" in passed
    assert json.loads((made.directory / "ascend-out/report.json").read_text())["ok"] is False


def test_a_fault_in_a_jobs_definition_fails_its_servers_and_is_printed_once(cluster):
    jobs = {"a": {"hosts": "node1"}, "b": {"hosts": ["node2", "node3"], "framework": "tensorflow"}}
    run = cluster({**A2, "count": 3}, ascend_jobs=jobs).bringup(playbook="rank_table")
    assert (failed_hosts(run), run.output.count("tensorflow")) == (["node2", "node3"], 1)


@pytest.mark.parametrize(
    ("task", "blamed"), [({"fail": {}}, ["node2"]), ({"ping": {}}, ["node2"]), ({"meta": "end_host"}, ["node1"])]
)
def test_a_server_that_left_the_play_earlier_refuses_its_job_and_the_run_fails(cluster, task, blamed):
    """A host that was only ended counts as no failure, so there its peer has to."""
    made = cluster(A2, DEAD if "ping" in task else A2)
    tasks = [{**task, "when": "inventory_hostname == 'node2'"}, {"include_role": {"name": "npuops.ascend.rank_table"}}]
    run = made.play(tasks)
    assert "node2: The server failed, or was unreachable, in an earlier task" in run
    assert (run.status != 0, failed_hosts(run), files(made)) == (True, blamed, [])


NOT_NODE2 = "inventory_hostname != 'node2'"
TABLE_ROLE = {"name": "npuops.ascend.rank_table"}


@pytest.mark.parametrize(
    "tasks",
    [
        [{"import_role": TABLE_ROLE, "when": NOT_NODE2}],
        [{"include_role": {"name": "npuops.ascend.cpu_binding"}}, {"include_role": TABLE_ROLE, "when": NOT_NODE2}],
        [
            {
                "block": [{"fail": {}, "when": f"not {NOT_NODE2}"}, {"import_role": TABLE_ROLE}],
                "rescue": [{"debug": {}, "when": "inventory_hostname == 'node2'", "failed_when": False}],
            }
        ],
    ],
    ids=["skipped", "only in an earlier role", "rescued"],
)
def test_a_jobs_server_that_does_not_run_the_role_refuses_the_job(cluster, tasks):
    made = cluster(A2, A2)
    run = made.play(tasks)
    assert "job default, node2: The role did not run on the server" in run and not made.file().exists()
    # The user's own rescue takes node1's failure too.
    assert "fatal: [node1]" in run and (run.status != 0 or "rescue" in tasks[0])


@pytest.mark.parametrize("role", ["stop", "check"])
def test_a_condition_that_skips_only_the_first_host_is_no_pass(cluster, role):
    run = cluster(A2, A2).play([], roles=[{"role": f"npuops.ascend.{role}", "when": "inventory_hostname != 'node1'"}])
    assert run.status == 2 and "must be true for the first host" in run


def test_servers_that_wait_for_a_dead_ones_addresses_are_not_blamed(cluster):
    bare = {**A2, "npu_network": "none"}
    made = cluster(bare, DEAD, bare, ascend_network={"subnet": "10.30.0.0/16"}, ascend_exports=["slurm"])
    run = made.bringup()
    assert (failed_hosts(run), made.sets()) == (["node2"], [])
    assert "node1: No address is allocated" in run and "Slurm's files need" in run


def test_any_errors_fatal_stops_the_healthy_servers_too(cluster):
    made = cluster(A2, DEAD, ascend_jobs={"a": {"hosts": "node1"}, "b": {"hosts": "node2"}})
    run = made.play([{"debug": {"msg": "went on"}}], roles=[BRINGUP], any_errors_fatal=True)
    assert (run.status != 0, "went on" in run, made.file(job="a").exists()) == (True, False, True)


@pytest.mark.parametrize(("value", "fix"), [("errors", "error, warning, never"), ("never", "one value for the whole")])
def test_a_wrong_fail_on_is_refused_before_anything_is_written(cluster, value, fix):
    made = cluster({**A2, "vars": {"ascend_fail_on": value}}, A2)
    run = made.bringup(playbook="rank_table")
    assert (run.status != 0, fix in run, files(made)) == (True, True, [])


@pytest.mark.parametrize("playbook", ["bringup", "kernel_build"])
def test_one_servers_misspelled_variable_stops_all_before_anything_is_written(cluster, playbook):
    made = cluster(A2, {**A2, "vars": {"ascend_device": "0-3"}}, ascend_home="{{ undefined }}")
    run = made.bringup("-e", "ascend_onlyjobs=a", playbook=playbook)
    assert (run.status, (made.root() / "etc/npuops").exists(), "ascend_home" in run) == (2, False, False)
    assert "node1, node2: The variable ascend_onlyjobs is unknown. Did you mean ascend_only_jobs?" in run
    assert "node2: The variable ascend_device is unknown. Did you mean ascend_devices?" in run


def test_tags_select_the_parts(cluster):
    made = cluster(A2, A2, ascend_network={"subnet": "10.30.0.0/16"})
    only_two, no_network = example("docs/playbooks.md", "--skip-tags").splitlines()
    reader = Reader(made)
    assert (reader.type(only_two)[0].status, files(made)) == (0, ["cpu_binding.json", "hccl.json"])
    assert (reader.type(no_network)[0].status, "run.sh" in files(made), made.sets()) == (0, True, [])


def test_a_users_tag_selects_the_whole_role_and_another_tag_none_of_it(cluster):
    made = cluster(A2)
    roles = [{"role": BRINGUP, "tags": ["npus"]}]
    assert (made.play([], "--tags", "web", roles=roles).status, made.calls()) == (0, [])
    assert made.play([], "--tags", "launch,memory_group", "--skip-tags", "rank_table", roles=roles).status == 0
    assert files(made) == []
    assert made.play([], "--tags", "launch", roles=roles).status == 0
    assert files(made) == ["docker.sh", "env.sh", "hccl.json", "run.sh"]
    assert made.play([], "--tags", "npus,rank_table", roles=roles).status == 0
    assert "cpu_binding.json" in files(made)


@pytest.mark.parametrize(("skipped", "written"), [("custom_operators", True), ("kernel_env", False)])
def test_each_half_of_kernel_build_can_be_skipped(cluster, skipped, written):
    made = cluster(A2, ascend_operators={"acme": {"package": "absent.run"}})
    assert made.bringup("--skip-tags", skipped, playbook="kernel_build").status == 0
    assert (made.root() / "etc/npuops/kernel_build.sh").exists() == written


def test_operators_are_handled_also_after_the_role_kernel_env_and_never_by_that_role(cluster):
    made = cluster(A2, ascend_operators={"acme": {"package": "absent.run"}})
    environment, operators = "npuops.ascend.kernel_env", "npuops.ascend.custom_operators"
    run = made.play([], roles=[environment, operators])
    assert run.status == 2 and run.output.index("Problems: none") < run.output.index("absent.run")


def test_every_part_works_with_private_role_variables(cluster):
    made = cluster(A2, ascend_network={"subnet": "10.30.0.0/16"}, ascend_memory_pools="2GiB")
    made.environment["ANSIBLE_PRIVATE_ROLE_VARS"] = "1"
    parts = ["discover", "npu_network", "host_tuning", "cpu_binding", "memory_group", "launch", "custom_operators"]
    leaked = {"set_fact": {"results": "{{ [ascend_config_dir is defined, ansible_facts.ascend_result.ok] }}"}}
    run = made.play([leaked], roles=[f"npuops.ascend.{part}" for part in parts])
    assert (run.status, made.results) == (0, [False, True])
    assert files(made) == ["cpu_binding.json", "docker.sh", "env.sh", "ge_options.json", "hccl.json", "run.sh"]
    assert made.table()["server_list"][0]["device"][0]["device_ip"] == "10.30.0.1"


def test_a_job_is_not_ready_in_check_mode_and_unknown_under_limit(cluster):
    made = cluster(A2, A2)
    made.use_fact_cache()
    keep = {"set_fact": {"results": "{{ ansible_facts.ascend_result }}"}}
    for arguments, ready in ((["--check"], False), (["--limit", "node1"], None)):
        assert made.play([keep], *arguments, roles=["npuops.ascend.rank_table"]).status == 0
        assert (made.results["ok"], made.results["jobs"]["default"]["ready"]) == (True, ready)
