"""Today's playbooks on a cluster where a release has run jobs and written its reports."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.release.recording import CHECKOUT, HERE, load_entries
from tests.release.runs import SCENARIO, record_runs
from tests.release.scenario import CONTROLLER, Cluster

each_release = pytest.mark.parametrize("release", sorted(HERE.glob("*/runs")), ids=lambda path: path.parent.name)
JOBS = list(SCENARIO["vars"]["ascend_jobs"])


@pytest.fixture
def made(tmp_path):
    return Cluster(CHECKOUT, tmp_path, SCENARIO)


def stored(made, host, name):
    return json.loads((made.root(host) / name).read_text())


def states(made):
    return [stored(made, CONTROLLER, f"{job}/status.json")["state"] for job in JOBS]


def revive(made):
    """The job goes on: on node1 without its runner, and on node2 under the runner that the release left there."""
    mark = stored(made, "node1", "var/log/npuops/running/000001/state.json")["mark"]
    orphan = subprocess.Popen(["sleep", "600"], env={"PATH": os.defpath, "NPUOPS_RUN_MARK": str(mark)})
    boot = made.root("node2") / "usr/local/npuops/boot"
    (made.root("node2") / "var/log/npuops/running/000001").rename(made.directory / "replaced")
    launch = {**json.loads((boot / "running.json").read_text()), "number": 1, "uid": os.geteuid(), "gid": os.getegid()}
    (made.directory / "launch.json").write_text(json.dumps(launch))
    runner = subprocess.Popen([sys.executable, "-I", boot / "running.py", made.directory / "launch.json"], stdout=-1)
    assert json.loads(runner.stdout.readline()) == {"changed": True}
    return orphan, runner


@each_release
def test_a_job_that_a_release_started_runs_on_through_the_upgrade_and_is_stopped(made, release):
    made.restore(load_entries(release), {})
    last_check = stored(made, CONTROLLER, "report.json")["time"]
    orphan, runner = revive(made)
    try:
        job = psutil.Process(runner.pid).children()
        run = made.run("status", "bringup", "check", "diagnose")
        assert (run.status, states(made)) == (0, JOBS), run.output
        assert "[missing-library]" in run.output
        assert stored(made, CONTROLLER, "report.json")["changes"]["since"] == last_check
        assert len(list((made.root(CONTROLLER) / "report.history").iterdir())) == 2

        run = made.run("start", options=["-e", "ascend_only_jobs=running"])
        assert (run.status, run.changed, orphan.poll(), runner.poll()) == (0, False, None, None), run.output
        run = made.run("stop")
        assert (run.status, states(made)) == (0, ["stopped", *JOBS[1:]]), run.output
        assert (orphan.wait(10), runner.wait(10), [process.is_running() for process in job]) == (-15, 0, [False])
    finally:
        orphan.kill()
        runner.terminate()
        runner.communicate()


def keys_in(value, place=""):
    """The path and the type of each value. All items of a list share one path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from keys_in(item, f"{place}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, f"{place}[]")
    else:
        yield f"{place}={value}" if place == "/format" else f"{place}: {type(value).__name__.replace('float', 'int')}"


@each_release
def test_the_states_and_reports_keep_their_keys(made, release):
    written = record_runs(made)
    names = ("job.json", "state.json", "status.json", "diagnosis.json", "acceptance.json", "report.json")
    recorded = {name: entry for name, entry in load_entries(release).items() if name.endswith(names)}
    assert {name.rpartition("/")[2] for name in recorded} == set(names)
    for name, entry in recorded.items():
        # A run's state is no longer with its logs.
        now = name.replace("var/log/npuops/", "var/lib/npuops/runs/") if name.endswith("state.json") else name
        lost = set(keys_in(json.loads(entry.text))) - set(keys_in(json.loads(written[now].text)))
        assert sorted(lost) == [], name
