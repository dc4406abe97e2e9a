"""A job's state and the verdict of start, from what its servers say."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils.plan.starting import plan_start
from plugins.plugin_utils.plan.waiting import judge
from plugins.plugin_utils.reports.jobs import status_table
from plugins.plugin_utils.runs import ServerRun, ServerRuns, job_status
from tests.support.plans import plan

FILE_PARTS = ("rank_table", "cpu_binding", "memory_group", "launch")
RUNNING = ServerRun(2, "running", is_active=True, seconds=60, server_count=2, log="console.log")
KINDS = {
    "running": RUNNING,
    "new": replace(RUNNING, seconds=1),
    "loading": replace(RUNNING, url="http://a", is_ready=False),
    "ready": replace(RUNNING, url="http://a", is_ready=True),
    "succeeded": replace(RUNNING, state="succeeded", is_active=False, exit_status=0),
    "failed": replace(RUNNING, state="failed", is_active=False, exit_status=1, ended_ago=1, last_lines=["Oops"]),
    "rebooted": replace(RUNNING, state="failed", is_active=False),
    "stopped": replace(RUNNING, state="stopped", is_active=False, exit_status=143),
    "earlier": replace(RUNNING, number=1, state="succeeded", is_active=False, exit_status=0),
    "later": replace(RUNNING, number=3),
    "booted": replace(RUNNING, number=3, by_boot=True),
    "booted_twice": replace(RUNNING, number=4, by_boot=True),
    "stopping": replace(RUNNING, state="stopping"),
    "lingering": replace(RUNNING, state="succeeded", exit_status=0),
    "damaged": ServerRun(0, "unknown", is_active=True, problem="Damaged."),
    "never": None,
    "dead": None,
}


def servers(kinds):
    found = {}
    for number, kind in enumerate(kinds.split(), 1):
        found[f"node{number}"] = ServerRuns(
            {"j": KINDS[kind]} if KINDS[kind] else {}, "Gone." if kind == "dead" else ""
        )
    return found


def status(kinds):
    return job_status("j", ["node1", "node2"], servers(kinds))


@pytest.mark.parametrize(
    ("state", "cases"),
    [
        ("never", ["never never", "never dead"]),
        ("running", ["running running", "loading running", "running succeeded"]),
        ("running", ["booted booted", "booted booted_twice"]),
        ("ready", ["ready running"]),
        ("degraded", ["running booted", "booted succeeded", "running later", "running damaged", "damaged never"]),
        ("degraded", ["running failed", "running rebooted", "running dead", "running earlier", "running stopped"]),
        ("degraded", ["ready succeeded", "ready never", "succeeded dead", "stopped dead", "dead dead"]),
        ("stopping", ["stopping running", "stopped stopping", "stopping dead"]),
        ("succeeded", ["succeeded succeeded", "succeeded never succeeded", "succeeded succeeded failed"]),
        ("failed", ["failed stopped", "succeeded failed", "rebooted rebooted", "failed dead", "succeeded earlier"]),
        ("stopped", ["stopped stopped", "stopped succeeded", "stopped never"]),
    ],
)
def test_a_jobs_state(state, cases):
    assert {case: status(case).state for case in cases} == dict.fromkeys(cases, state)


def test_the_table_and_the_file_show_each_server():
    assert status_table([status("running dead"), replace(status("failed failed"), name="other")]) == [
        "JOB    STATE     OWNER  NPUS  RUN  TIME  SERVERS      DETAILS",
        "j      degraded  -      -     2    1m    node1        running",
        "                                         node2        unknown",
        "other  failed    -      -     2    1m    node1,node2  failed, exit status 1",
    ]
    shown = status("failed dead").as_dict()["servers"]
    assert [(one["host"], one["state"], one["exit_status"]) for one in shown] == [
        ("node1", "failed", 1),
        ("node2", "unknown", None),
    ]


@given(
    st.lists(
        st.sampled_from([kind for kind in KINDS if not kind.startswith(("booted", "later"))]), min_size=2, max_size=2
    ),
    st.sampled_from(["ready", "exit", "none"]),
    st.booleans(),
)
def test_start_passes_only_for_a_whole_job_that_is_as_far_as_asked(kinds, wait, has_time):
    text = " ".join(kinds)
    verdict = judge(status(text), servers(text), wait, 10 if has_time else -1)
    if "failed" in kinds:
        assert verdict.must_stop and "exit status" in verdict.findings[0].message
    if not verdict.findings and verdict.wait_s is None and set(kinds) != {"earlier"}:
        allowed = {"exit": [], "ready": ["running", "ready"], "none": ["running", "ready", "loading", "new"]}[wait]
        # A service's other servers have no endpoint to wait for.
        assert set(kinds) <= {"succeeded", "lingering", *allowed, *(["new"] if "ready" in kinds else [])}


def test_start_returns_only_when_what_a_job_left_behind_is_gone():
    verdict = judge(status("succeeded lingering"), {}, "exit", 0)
    assert (verdict.must_stop, verdict.findings) == (True, [])


def test_the_server_that_failed_first_is_blamed_whatever_its_clock():
    found = servers("failed failed")
    found["node1"] = replace(found["node1"], time=100)
    found["node2"] = ServerRuns({"j": replace(KINDS["failed"], exit_status=7, ended_ago=9)}, time=105)
    (finding,) = judge(job_status("j", list(found), found), found, "exit", 0).findings
    assert str(finding).splitlines() == [
        "job j, node2: The job failed here, with exit status 7. Then it failed on node1 (1). "
        "See console.log, which ends with:",
        "    Oops",
    ]


@pytest.fixture
def made(cluster):
    jobs = {"j": {"devices": "0-1", "command": "train.py"}, "idle": {"devices": 4}}
    made = cluster({"hardware": "a2", "visible": [0, 1, 4], "count": 2}, ascend_jobs=jobs)
    made.write()
    return made


def planned_start(made, kinds="never never", restart=False, only="*", **changes):
    made.variables["ascend_only_jobs"] = only
    found = made.servers([*FILE_PARTS, "start"])
    found = {name: replace(one, runs=servers(kinds)[name].runs) for name, one in found.items()}
    found["node2"] = replace(found["node2"], **changes)
    return plan_start(plan(found, parts=FILE_PARTS, protect_running_jobs=False).made, found, restart)


def start(*arguments, **options):
    planned = planned_start(*arguments, **options)
    return [(job.number, list(job.launches), job.restarts) for job in planned.jobs] or [
        one.rule for one in planned.findings
    ]


def test_which_servers_start(made):
    assert start(made) == [(1, ["node1", "node2"], False)]
    assert start(made, "failed earlier") == [(3, ["node1", "node2"], False)]
    assert start(made, "running running") == [(2, [], False)]
    assert start(made, "running earlier") == ["job-running"]
    assert start(made, "stopping stopped") == start(made, "lingering failed") == [(3, ["node1", "node2"], True)]
    assert start(made, "running failed") == ["job-running"]
    assert start(made, "running failed", restart=True) == [(3, ["node1", "node2"], True)]


@pytest.mark.parametrize("kinds", ["running running", "ready running"])
def test_of_several_jobs_a_healthy_one_restarts_only_if_it_is_named(made, kinds):
    assert start(made, kinds, restart=True) == [(2, [], False)]
    note = "j: not restarted, since it is healthy. To restart it, add: -e ascend_only_jobs=j"
    assert note in planned_start(made, kinds, restart=True).notes
    assert start(made, kinds, restart=True, only="j") == [(3, ["node1", "node2"], True)]
    made.variables["ascend_jobs"]["idle"] = {"state": "absent"}
    assert start(made, kinds, restart=True) == [(3, ["node1", "node2"], True)]


def test_the_advice_to_restart_names_the_job(made):
    (finding,) = planned_start(made, "running failed").findings
    assert finding.fix.endswith("-e ascend_only_jobs=j -e ascend_restart=true")


@pytest.mark.parametrize("restart", [False, True])
def test_of_several_jobs_one_that_has_succeeded_runs_again_only_if_it_is_named(made, restart):
    planned = planned_start(made, "succeeded succeeded", restart)
    assert (planned.jobs, planned.findings, list(planned.members)) == ([], [], ["j"])
    assert planned.skipped == {"j": "skipped, since it has succeeded. To run it again, add: -e ascend_only_jobs=j"}
    again = [(3, ["node1", "node2"], False)]
    assert start(made, "succeeded succeeded", restart, only="j") == start(made, "stopped succeeded", restart) == again
    del made.variables["ascend_jobs"]["idle"]
    assert start(made, "succeeded succeeded", restart) == again


def test_what_keeps_a_job_from_starting(made):
    assert start(made, inspection={"listening": [22, 60001]}) == ["port-in-use"]
    assert start(made, "never damaged", restart=True) == ["server-failed"]
    assert start(made, in_run=False) == ["limit-splits-job"]
    assert start(made, facts=None, problem="Gone.") == ["server-failed"]
    deployed = made.servers()["node2"].deployed
    assert start(made, runs={"old": RUNNING}, deployed={**deployed, "old": deployed["j"]}) == ["taken-by-job"]
    made.file("node1", "j", "env.sh").write_text("edited")
    assert start(made) == ["not-ready"]


@pytest.mark.parametrize(
    "job", [{"devices": "0-1", "command": "other.py"}, {"state": "absent"}, {"hosts": "node2", "devices": 0}]
)
def test_bringup_changes_nothing_of_a_started_job(made, job):
    def errors():
        found = made.servers(FILE_PARTS)
        found["node1"] = replace(found["node1"], runs={"j": RUNNING})
        return [(one.rule, one.fix) for one in plan(found, parts=FILE_PARTS).errors]

    assert errors() == []
    made.variables["ascend_jobs"]["j"] = job
    assert errors() == [("job-running", "Run stop with ascend_only_jobs=j first.")]


def test_a_unit_goes_with_its_job_its_server_or_its_npus(made):
    def changes(**jobs):
        made.variables["ascend_jobs"] = jobs
        found = {name: replace(one, boot_launches={"j": {}}) for name, one in made.servers(FILE_PARTS).items()}
        boot = plan(found, parts=FILE_PARTS).made.boot
        return {host: {job: bool(launch) for job, launch in own.items()} for host, own in boot.items()}

    job = {"devices": "0-1", "command": "train.py", "on_boot": True}
    removed = {"node1": {"j": False}, "node2": {"j": False}}
    assert changes(j={**job, "hosts": "node1"}) == {"node1": {"j": True}, "node2": {"j": False}}
    assert changes(j={"state": "absent"}) == changes(j={**job, "on_boot": False}) == removed
    assert (changes(k={"hosts": "node1", "devices": 1}), changes(k={"devices": 4})) == (removed, {})


@pytest.mark.parametrize(
    ("silences", "url", "state"),
    [
        ((700, 601), None, "stalled"),
        ((700, 5), None, "running"),
        ((700, None), None, "running"),
        ((700, 700), "u", "running"),
    ],
)
def test_a_job_is_stalled_only_if_every_server_is_silent_and_it_is_no_service(silences, url, state):
    found = {f"node{at}": ServerRuns({"j": replace(RUNNING, silent_s=one, url=url)}) for at, one in enumerate(silences)}
    assert job_status("j", list(found), found, stall_timeout=600).state == state
