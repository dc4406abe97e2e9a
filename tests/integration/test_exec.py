"""exec and the look through the command npuops, as the guides show them."""

import shlex

import yaml

from tests.support.guides import example
from tests.support.workflows import run_workflow

SMALL = {"hardware": "a2", "visible": [0]}


def test_the_guides_command_prints_the_guides_answer_and_its_words_are_no_templates(cluster):
    made = cluster({**SMALL, "count": 3}, ascend_jobs={"train": {}})
    made.write()
    words = shlex.split(example("docs/running.md", "npuops exec train").replace("-i hosts.ini --become", ""))
    run = made.ansible("npuops", "-i", made.inventory, *words[1:])
    assert run.status == 2 and run.output.startswith(example("docs/running.md", "node3: exit status 1"))

    texts = [
        "{{ 6 * 7 }}",
        "{% raw",
        "#jinja2: x",
        "[1, 2]",
        "010",
        "a=b 'c' $HOME",
        "深度",
        "--help",
        *map(str, range(40)),
    ]
    run = made.ansible("npuops", "exec", "-i", made.inventory, "--", "printf", "%s\\n", *texts)
    assert run.status == 0 and [line.strip() for line in run.output.splitlines()[1:-2]] == texts


def test_start_refuses_the_guides_job_in_the_guides_words(cluster, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    made = cluster({**SMALL, "count": 2}, **yaml.safe_load(example("docs/before-start.md", "ascend_jobs")))
    assert run_workflow(made, "bringup").ok
    run = made.npuops("start")
    assert run.status == 2 and example("docs/before-start.md", "error: job train") in run.output
