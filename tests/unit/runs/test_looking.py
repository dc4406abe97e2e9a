"""What status and logs show of real runs."""

import re

import pytest

from plugins.module_utils.runs import description
from tests.support.processes import wait_until
from tests.support.workflows import UNREACHABLE, run_workflow, stored

TALKS = '[ "$NODE_RANK" = 0 ] && seq 30 && echo "step 7 {{ 7 * 7 }} $TOKEN"; exec sleep 600'
JOB = {"hosts": ["node1", "node2"], "devices": "0-1", "framework": "custom", "env": {"TOKEN": "hunter2"}}


@pytest.fixture
def made(cluster):
    jobs = {"a": {**JOB, "command": ["sh", "-c", TALKS]}}
    shared = {"hardware": "a2", "visible": [0, 1], "processes": {1: [{"pid": 77, "name": "python", "memory_mb": 1}]}}
    servers = [{"hardware": "a2", "visible": [0, 1, 2], "count": 2}, shared]
    made = cluster(*servers, ascend_jobs=jobs, ascend_wait="none")
    assert run_workflow(made, "bringup").ok and run_workflow(made, "start").ok
    wait_until(lambda: "step" in (made.root() / "var/log/npuops/a/latest/console.log").read_text())
    yield made
    assert run_workflow(made, "stop").ok


def later(monkeypatch, seconds):
    real = description.uptime
    monkeypatch.setattr(description, "uptime", lambda: real() + seconds)


def test_status_shows_each_job_its_newest_line_and_the_free_npus(made):
    _head, row, line, *npus = run_workflow(made, "status").lines
    assert re.fullmatch(r"a +running +\w+ +0-1 +1 +\d+s +node1,node2 +running", row)
    assert re.fullmatch(r"  \d+s ago on node1: step 7 \{\{ 7 \* 7 \}\} \(hidden\)", line)
    assert npus == ["free NPUs: 2 on node1,node2; 0 on node3", "NPUs in use outside any job: 1 on node3"]
    first, second = stored(made, "a/status.json")["servers"]
    assert (first["last_line"][:6], second["last_line"], type(first["silent_s"])) == ("step 7", None, int)


def test_an_inventory_without_jobs_shows_a_colleagues_and_no_default_one(made):
    assert list(run_workflow(made, "status", ascend_jobs={}).published) == ["a"]


@pytest.mark.parametrize(
    ("seconds", "timeout", "state", "rules"),
    [
        (300, 600, "running", []),
        (700, 600, "stalled", []),
        (700, None, "running", []),
        (2000, None, "running", ["job-silent"]),
        (2000, 3000, "running", []),
    ],
)
def test_a_silent_job_is_stalled_or_gets_a_warning(made, monkeypatch, seconds, timeout, state, rules):
    later(monkeypatch, seconds)
    result = run_workflow(made, "status", ascend_stall_timeout=timeout)
    assert (result.published["a"]["state"], [finding.rule for finding in result.findings]) == (state, rules)


def test_start_does_not_pass_a_stalled_job(made, monkeypatch):
    later(monkeypatch, 700)
    result = run_workflow(made, "start", ascend_stall_timeout=600)
    assert "job-stalled" in [finding.rule for finding in result.findings] and not result.ok


def test_logs_prints_the_end_from_each_server_of_the_last_or_a_named_run(made):
    lines = ["node1 | 30", "node1 | step 7 {{ 7 * 7 }} (hidden)", "node2 | (no output)"]
    assert run_workflow(made, "logs", ascend_log_lines=2).lines == lines
    assert len(run_workflow(made, "logs").lines) == 21

    made.variables["ascend_jobs"]["a"].update(hosts=["node2"], command="echo again")
    assert run_workflow(made, "stop").ok and run_workflow(made, "bringup").ok
    assert run_workflow(made, "start", ascend_wait="exit").ok
    assert run_workflow(made, "logs").lines == ["node2 | again"]
    assert run_workflow(made, "logs", ascend_run=1, ascend_log_lines=2).lines == lines
    (finding,) = run_workflow(made, "logs", ascend_run=9).findings
    assert finding.message == "No server has the logs of run 9. The servers have these runs: 1, 2."


def test_logs_fails_for_a_dead_server_of_the_job_and_still_prints_the_others(made):
    result = run_workflow(made, "logs", instead=lambda host, *_: None if host == "node1" else UNREACHABLE)
    assert ([one.host for one in result.findings], result.ok, len(result.lines)) == (["node2"], False, 20)
    for variables in ({"ascend_log_lines": -1}, {"ascend_log_lines": 10**6}, {"ascend_run": 0}):
        assert run_workflow(made, "logs", **variables).refusal.startswith(*variables)


def test_a_job_that_is_removed_leaves_no_secret_in_its_records(made):
    def has_secret():
        return any(b"hunter2" in path.read_bytes() for path in made.root().glob("var/lib/**/*.*") if path.is_file())

    assert run_workflow(made, "stop").ok and has_secret()
    assert run_workflow(made, "bringup", ascend_jobs={"a": {"state": "absent"}}).ok and not has_secret()
    result = run_workflow(made, "logs", ascend_only_jobs="a")
    assert "hunter2" not in str(result) and "secrets cannot be hidden" in result.findings[0].message
