"""A table is made once, however many servers get it, and goes only to those that lack it."""

import json

import pytest

from simulator import ssh
from tests.support.tables import make_table

# Loaded into the controller's processes: notes each call of the functions that make or check a table.
_SPY = """
import sys

def note(frame, event, _argument):
    code = frame.f_code
    if event == "call" and code.co_name in ("lay_out", "validate", "serialise") and "plugin_utils" in code.co_filename:
        with open({log!r}, "a") as log:
            print(code.co_name, file=log)

def hook(event, arguments):
    if event == "import" and arguments[0].endswith("rank_table.validate"):
        sys.setprofile(note)

sys.addaudithook(hook)
"""


@pytest.mark.parametrize("way", ["role", "module"])
def test_a_table_is_built_checked_and_written_out_once(cluster, tmp_path, way):
    made = cluster({"hardware": "a2", "count": 3})
    (tmp_path / "sitecustomize.py").write_text(_SPY.format(log=str(tmp_path / "calls")))
    made.environment["PYTHONPATH"] = str(tmp_path)
    root = {"root": "{{ ascend_root }}"}
    module = {"npuops.ascend.rank_table": {"path": "/etc/npuops/default/hccl.json", "hosts": "ascend", **root}}
    run = made.bringup() if way == "role" else made.play([{"npuops.ascend.npu_facts": root}, module])
    assert (run.status, [made.table(f"node{n}")["server_count"] for n in (1, 2, 3)]) == (0, ["3"] * 3)
    assert (tmp_path / "calls").read_text().split() == ["lay_out", "validate", "serialise"]


def _costs(made, step):
    """For each server, the calls and the bytes that it gets."""
    names, directory = [server.name for server in made.described.servers], made.directory / "cluster"
    before = [ssh.traffic(directory, name) for name in names]
    assert step().status == 0
    after = [ssh.traffic(directory, name) for name in names]
    return [(new.calls - old.calls, new.received - old.received) for old, new in zip(before, after)]


def test_only_a_server_that_lacks_the_files_gets_a_call_to_write(ssh_cluster):
    made = ssh_cluster({"hardware": "a2", "count": 2})
    assert [calls for calls, _bytes in _costs(made, made.bringup)] == [3, 3]
    assert [calls for calls, _bytes in _costs(made, made.bringup)] == [1, 1]
    made.start_on("node2", "rm /etc/npuops/default/hccl.json").communicate()
    assert [calls for calls, _bytes in _costs(made, made.bringup)] == [2, 3]


def test_the_module_sends_a_large_table_only_where_it_is_lacking(ssh_cluster):
    made = ssh_cluster({"hardware": "a2", "count": 2})
    (made.directory / "large.json").write_text(json.dumps(make_table(250, 8)))
    task = {"npuops.ascend.rank_table": {"path": "/etc/large.json", "src": "large.json"}}
    made.play([task])
    made.start_on("node2", "echo edited >/etc/large.json").communicate()
    (calls, received), (other_calls, other_received) = _costs(made, lambda: made.play([task]))
    assert (calls, other_calls) == (1, 2) and other_received > 2 * received + 5000
    assert (made.root("node2") / "etc/large.json").read_bytes() == (made.root() / "etc/large.json").read_bytes()


@pytest.mark.parametrize("until", [{}, {"until": "result is success"}])
def test_a_retry_reads_the_source_again(cluster, until):
    """failed_when runs after each attempt, so it can repair the file."""
    made = cluster({"hardware": "a2"})
    # Before 2.16, Ansible does not retry without it.
    if "[core 2.15" in made.ansible("ansible", "--version"):
        until = {"until": "result is success"}
    (made.directory / "good.json").write_text(json.dumps(make_table(2, 8)))
    (made.directory / "t.json").write_text("{}")
    module = {"path": "/etc/t.json", "src": "t.json", "root": "{{ ascend_root }}"}
    repair = "lookup('pipe', 'cp good.json t.json') or result is failed"
    task = {"npuops.ascend.rank_table": module, "register": "result", "failed_when": repair, "retries": 1, "delay": 0}
    assert made.play([{**task, **until}]).status == 0
    assert (made.root() / "etc/t.json").exists()
