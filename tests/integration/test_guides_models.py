"""The guide to copying models, through `up` and real rsync."""

import yaml

from tests.support.guides import example
from tests.support.layouts import mock_programs
from tests.support.programs import program
from tests.support.spreading import contents, write_weights


def test_up_copies_the_model_from_a_source_outside_the_job(ssh_cluster):
    program("rsync")
    # A simulated server has no /data of its own.
    jobs = yaml.safe_load(example("docs/models-and-images.md", "source: node1").replace("/data", "/usr/local"))
    command, line = example("docs/models-and-images.md", "$ npuops up").replace("/data", "/usr/local").splitlines()
    made = ssh_cluster({"hardware": "a2", "count": 4}, **jobs, ascend_wait="none")
    mock_programs(made)
    write_weights(made.root("node1") / "usr/local/tiny-model")

    run = made.npuops(*command.split()[2:])
    assert run.status == 0 and line in run
    copies = [contents(made.root(f"node{number}") / "usr/local/tiny-model") for number in (1, 2, 3, 4)]
    assert copies == copies[:1] * 4
