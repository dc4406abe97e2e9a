"""What a person reads at the end of a run, and what AWX reads."""

import json
import sys
from pathlib import Path

import pytest

A2 = {"hardware": "a2"}
NODES = ["node1", "node2", "node3", "node4"]


def summary(run):
    """The last one that is printed."""
    return json.JSONDecoder().raw_decode(run.output.rpartition('"summary": ')[2])[0]


def test_a_preview_says_each_change_once_and_in_words(cluster):
    job = {"hosts": NODES, "command": "train.py --epochs 3", "env": {"TOKEN": "old-secret"}}
    made = cluster({"hardware": "a3", "super_pod": 0, "count": 4}, ascend_jobs={"train": job})
    first = made.bringup("--diff")
    assert len(first.output.splitlines()) < 100
    assert summary(first)[-2:] == [
        "Problems: none",
        f"next: to check the cluster: ansible-playbook -i cluster/{made.inventory.name} npuops.ascend.check",
    ]

    reordered = {**job, "hosts": ["node4", "node1", "node2", "node3"]}
    run = made.bringup("--check", "--diff", ascend_jobs={"train": reordered})
    assert run.status == 0 and len(run.output.splitlines()) < 400
    assert run.output.count("node4: ranks 48-63 become 0-15") == run.output.count("node1: ranks 0-15 become 16-31") == 1
    assert "device_ip" not in run and "without --check" in summary(run)[-1]

    edited = made.file("node2", "train", "env.sh")
    edited.write_text(edited.read_text() + "export MINE=my-secret\n")
    changed = {**job, "command": "train.py --epochs 4", "env": {"TOKEN": "new-secret"}}
    run = made.bringup("--check", "--diff", ascend_jobs={"train": changed})
    assert {
        "train: node1, node3, node4: env.sh: TOKEN changes (value hidden)",
        "train: node2: env.sh was edited on the server, and is replaced",
        "train: node1, node2, node3, node4: run.sh: the command train.py --epochs 3 becomes train.py --epochs 4",
    } <= set(summary(run))
    assert "-secret" not in run and len(run.output.splitlines()) < 100


def test_bringup_prints_only_the_steps_that_have_work(cluster):
    made = cluster(A2, A2)
    first = made.bringup()
    assert "writing the jobs' files" in first and "NPU network" not in first
    again = made.bringup()
    assert again.status == 0 and "writing the jobs' files" not in again


def test_every_playbook_finishes_with_a_summary_where_it_cannot_write(cluster):
    made = cluster(A2, ascend_jobs={"default": {"framework": "custom", "command": ["true"]}}, ascend_wait="exit")
    # Root may write anywhere, but not through a file.
    (made.directory / "ascend-out").touch()
    names = ["bringup", "rank_table", "check", "start", "status", "diagnose", "stop", "capture", "kernel_build"]
    run = made.ansible("ansible-playbook", "-i", made.inventory, *(f"npuops.ascend.{name}" for name in names))
    assert run.status == 0 and "ascend-out cannot be written: Not a directory" in run and made.file().exists()
    plays = run.output.split("\nPLAY [")[1:]
    assert [play.count('"next: ') for play in plays] == [1] * len(names)
    assert ".html" not in run and "capture.tar.gz" not in run

    chosen = made.bringup(playbook="rank_table", ascend_output_dir="ascend-out/mine")
    assert chosen.status != 0 and summary(chosen)[-2] == "Problems: 1 error (write-failed)"


def run_as_awx_does(made, playbook, **variables):
    ansible_runner = pytest.importorskip("ansible_runner")
    private = made.directory / "runner"
    private.mkdir(exist_ok=True)
    (private / "site.yml").write_text(f"- import_playbook: npuops.ascend.{playbook}\n")
    environment = {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "ANSIBLE_COLLECTIONS_PATH": str(made._collections()),
        "ANSIBLE_HOME": str(made.directory / "home"),
        "ANSIBLE_REMOTE_TMP": str(made.directory / "home/remote"),
        "ANSIBLE_PIPELINING": "1",
    }
    run = ansible_runner.run(
        private_data_dir=str(private),
        playbook="site.yml",
        inventory=str(made.inventory),
        envvars=environment,
        extravars=variables,
        suppress_env_files=True,
    )
    (stats,) = (event for event in run.events if event["event"] == "playbook_on_stats")
    return run.status, stats["event_data"]["artifact_data"]


def test_ansible_runner_gets_the_result_also_of_a_run_that_fails(cluster):
    made = cluster(A2, A2, ascend_jobs={"a": {"hosts": "node1"}, "b": {"hosts": "node2"}})
    made.cut_off("node2")
    status, artifacts = run_as_awx_does(made, "bringup")
    assert (status, artifacts["ascend_result"]) == (
        "failed",
        {
            "format": 1,
            "playbook": "bringup",
            "check_mode": False,
            "finished": True,
            "ok": False,
            "errors": 1,
            "warnings": 0,
            "rules": {"server-failed": 1},
            "error_server_count": 1,
            "error_servers": ["node2"],
            "jobs": {"a": {"ready": True}, "b": {"ready": False}},
        },
    )

    # A workflow hands the artifacts to its next job as extra variables.
    status, artifacts = run_as_awx_does(made, "bringup", ascend_only_jobs="a", **artifacts)
    assert (status, artifacts["ascend_result"]["ok"]) == ("successful", True)

    status, artifacts = run_as_awx_does(made, "status", ascend_only_jobs="unknown")
    assert (status, artifacts["ascend_result"]["ok"], artifacts["ascend_result"]["finished"]) == (
        "failed",
        False,
        False,
    )
