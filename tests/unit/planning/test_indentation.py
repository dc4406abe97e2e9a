"""A job's keys at the wrong level of YAML."""

import pytest
import yaml

from plugins.module_utils.errors import AscendError
from tests.unit.planning.test_jobs import jobs

LINES = """\
serve:
  hosts: node4
train:
  hosts: [node1, node2]
  devices:
    node1: 0-3
    node2: 0-3
  model:
    config: /data/model
    concurrency: 4
  framework: vllm
  env:
    HCCL_BUFFSIZE: 400
  mode: '0600'
  memory_pools:
    - size: 8GiB
      alloc_limit: 2MiB
  owner: 1001
eval:
  hosts: node3
""".splitlines()


def depth(line):
    return len(line) - len(line.lstrip())


def shifted_files():
    """Each of train's lines, alone and with its block, one or two levels to the left or right, where that is YAML."""
    files = {}
    for start in range(3, len(LINES) - 2):
        block_end = next(n for n in range(start + 1, len(LINES)) if depth(LINES[n]) <= depth(LINES[start]))
        for end in (start + 1, block_end):
            for shift in (-4, -2, 2, 4):
                if depth(LINES[start]) + shift < 0:
                    continue
                moved = [" " * (depth(line) + shift) + line.lstrip() for line in LINES[start:end]]
                try:
                    parsed = yaml.safe_load("\n".join([*LINES[:start], *moved, *LINES[end:]]))
                except yaml.YAMLError:
                    continue
                if parsed != yaml.safe_load("\n".join(LINES)):
                    files[f"{LINES[start].strip()} ({end - start} lines by {shift})"] = parsed
    return files


SHIFTED = shifted_files()


def test_the_file_is_right_as_it_is_written():
    assert jobs(yaml.safe_load("\n".join(LINES))).devices("device_id", "train") == [["0", "1", "2", "3"]] * 2


@pytest.mark.parametrize("name", SHIFTED)
def test_any_line_at_the_wrong_level_refuses_its_job_and_no_other(name):
    planned = jobs(SHIFTED[name])
    assert [job for job, made in planned.jobs.items() if made.files] == ["serve", "eval"]


@pytest.mark.parametrize("above", [None, {"hosts": "node1"}, {"state": "absent"}])
@pytest.mark.parametrize("stray", [{"devices": "0-3"}, {"device": [0]}, {"devices": {"node1": 0}}, {"devices": None}])
@pytest.mark.parametrize("only", ["*", "train"])
def test_a_key_among_the_jobs_is_one_error_of_the_job_above(above, stray, only):
    planned = jobs({"train": above, **stray}, ascend_only_jobs=only)
    assert (planned.refusal("train"), list(planned.jobs)) == ([("misplaced-key", None, None)], ["train"])
    assert planned.jobs["train"].outcome == "refused"


def test_in_sorted_entries_every_job_that_lacks_the_key_is_refused():
    planned = jobs({"a": {"hosts": "node1", "devices": 0}, "devices": "0-3", "train": {"hosts": "node2"}})
    assert [(one.rule, one.job) for one in planned.errors] == [("misplaced-key", "train")]


def test_keys_without_any_job_are_refused():
    with pytest.raises(AscendError, match="the key 'hosts' in place of a job's name"):
        jobs({"hosts": "node1", "devices": "0-3"})


def test_a_job_may_be_named_like_a_key():
    assert jobs({"a": {"hosts": "node1"}, "model": {"hosts": "node2"}}).server_ids("model") == ["10.0.0.12"]
    assert len(jobs({"model": None}).server_ids("model")) == 4


def test_an_environment_variable_may_be_named_like_a_key_that_it_cannot_be():
    assert jobs({"j": {"devices": 0, "env": {"mode": "train", "devices": "0"}}}).errors == []


def test_a_models_key_in_the_job_is_sent_back_under_model():
    assert "Indent it under model." in jobs({"j": {"model": {"config": "/m"}, "dtype": "w8a8"}}).text
