"""msrun's own parser reads our command line. `make test-consumers` takes it out of MindSpore's wheel."""

import json
import sys

import pytest

from tests.support.data import REPOSITORY
from tests.support.launches import launch
from tests.support.programs import lacking

PARSER = REPOSITORY / ".build/msrun/run.py"


@pytest.fixture
def parse(monkeypatch):
    if not PARSER.exists():
        lacking("msrun's parser is missing: run make test-consumers")
    module = {}
    exec(PARSER.read_text().replace("from .process_entity import _ProcessManager", ""), module)

    def parse(argv):
        monkeypatch.setattr(sys, "argv", argv)
        return module["get_args"]()

    return parse


@pytest.fixture
def made(cluster):
    made = cluster({"hardware": "a2", "count": 2}, ascend_framework="mindspore", ascend_devices="4-5")
    made.write()
    return made


def test_msrun_reads_the_servers_place_and_joins_its_workers(made, parse):
    args = parse(launch(made, "train.py", name="node2", ASCEND_PROCESS_LOG_PATH="/logs")[0])
    assert (args.worker_num, args.local_worker_num, args.node_rank) == (4, 2, 1)
    assert (args.master_addr, args.master_port, args.rank_table_file) == ("10.0.0.11", 29504, str(made.file("node2")))
    assert (args.join, args.log_dir, args.task_script) == (True, "/logs/msrun", "train.py")
    shares = json.loads(made.file("node2", file="cpu_binding.json").read_text())["devices"]
    assert args.bind_core == {"device4": [shares[0]["cpus"]], "device5": [shares[1]["cpus"]]}


@pytest.mark.parametrize("words", [["--master", "a b", ""], ["--", "x"], ["--join=False", "-h"], ["$HOME", "*"]])
def test_the_script_gets_its_arguments_as_written(made, parse, words):
    args = parse(launch(made, "train.py", *words)[0])
    assert (args.task_script, args.task_script_args, args.join) == ("train.py", words, True)


def test_the_users_own_options_win(made, parse):
    args = parse(launch(made, "--join=False", "--log_dir=mine", "train.py", ASCEND_PROCESS_LOG_PATH="/logs")[0])
    assert (args.join, args.log_dir) == (False, "mine")
