"""Changes in words, the closing lines and the published result."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.env_secrets import hide_values
from plugins.plugin_utils.findings import error, warning
from plugins.plugin_utils.plan.change_words import change_lines, file_changes, network_changes, tuning_changes
from plugins.plugin_utils.reports.output import Output
from plugins.plugin_utils.reports.screen import screen_lines
from plugins.plugin_utils.reports.summary import CommandLine, NextStep, Result, as_published, closing_lines, each_once

HOSTS = [f"node{number}" for number in range(1000)]


def words(name, before, after):
    return [" ".join(change) for change in file_changes(name, [{"before": before, "after": after}])]


def test_a_thousand_servers_share_a_line_also_where_their_values_differ():
    changes = {}
    for rank, host in enumerate(HOSTS):
        diff = {
            "before": f"export NODE_RANK={rank}\nexport P=1\n",
            "after": f"export NODE_RANK={rank + 1}\nexport P=2\n",
        }
        changes[host] = file_changes("env.sh", [diff])
    assert change_lines(changes) == [
        "node0: env.sh: NODE_RANK 0 becomes 1; with other values on 999 more servers",
        "node0, node1, node2, node3 and 996 more: env.sh: P 1 becomes 2",
    ]


def test_changes_past_the_fortieth_are_counted():
    lines = change_lines({host: [(f"env.sh: OF_{host}", "changes")] for host in HOSTS})
    assert (len(lines), lines[-1]) == (41, "and 960 more changes; --diff -v shows all")


def test_a_table_is_compared_by_its_values():
    one, two = {"ip": "a", "port": "1"}, {"ip": "b", "port": "1"}
    table = json.dumps([one, two])
    assert words("t.json", table, json.dumps([two, one])) == ["t.json has the same values in another order"]
    assert words("t.json", table, table.replace('"1"', '"2"')) == ["t.json: port 1 becomes 2"]
    assert words("t.json", table, json.dumps([one])) == ["t.json: ip loses b"]
    assert words("t.json", "damaged", table) == words("t.json", "sha256 1\n", "sha256 2\n") == ["t.json changes"]
    assert words("t.json", {"mode": "0640"}, {"mode": "0600"}) == ["t.json: mode 0640 becomes 0600"]


def test_a_long_command_is_shown_where_it_differs():
    start = "npuops_arguments=(\n" + "    --flag\n" * 50
    (line,) = words("run.sh", f"{start}    old\n)\n", f"{start}    new\n)\n")
    assert "--flag old becomes ..." in line and line.endswith("--flag new") and len(line) < 100


@settings(derandomize=True, max_examples=40, deadline=None)
@given(*[st.dictionaries(st.sampled_from("ABC"), st.sampled_from(["secret1", "secret2", "x\nsecret=3"]))] * 2)
def test_each_changed_variable_of_env_is_named_without_its_value(old, new):
    def script(env):
        return "export NPUOPS_SET=''\n" + "".join(f"export {name}='{value}'\n" for name, value in env.items())

    text = " ".join(words("env.sh", *hide_values(script(old), script(new))))
    assert "secret" not in text
    assert [name for name in "ABC" if f": {name} " in text] == [
        name for name in "ABC" if old.get(name) != new.get(name)
    ]


def test_npus_and_cpus_share_a_line():
    mtu = [{"physical_id": npu, "setting": "mtu", "before": "8192", "after": "4200"} for npu in range(16)]
    assert network_changes(mtu) == [("mtu", "8192 becomes 4200 on NPUs 0-15")]
    paths = [f"/sys/cpu/cpu{cpu}/governor" for cpu in range(192)]
    diff = {"before": dict.fromkeys(paths, "powersave\n"), "after": dict.fromkeys(paths, "performance\n")}
    assert tuning_changes([diff]) == [("/sys/cpu/cpu*/governor", "powersave becomes performance")]


def test_the_result_of_a_thousand_failing_servers_is_small_and_does_not_depend_on_their_order():
    findings = [error("server-failed", f"{host} is dead.", "", host=host) for host in HOSTS]
    stats, reverse = (
        json.dumps(as_published(Result(findings=one), "check", False)) for one in (findings, findings[::-1])
    )
    assert stats == reverse and len(stats) < 1000 and '"error_server_count": 1000' in stats
    problems = closing_lines(Result(findings=[*findings, warning("not-checked", "", "")]), "check", False, COMMAND)[0]
    assert problems.endswith("(server-failed) on node0, node1, node10, node100 and 996 more; 1 warning (not-checked)")


def test_an_error_that_many_servers_share_is_said_once():
    def dead(number, job):
        return error(
            "server-failed", f"No route to 10.0.0.{number} (node{number}).", "Fix it.", job=job, host=f"node{number}"
        )

    links = [error("link-down", f"The link of NPU {npu} is down.", "", host="node1") for npu in (1, 2)]
    assert each_once([*(dead(number, job) for number in range(200) for job in "ab"), *links]) == [
        "job a, b, node0, node1, node2, node3 and 196 more: No route to 10.0.0.0 (node0). Fix it.",
        "node1: The link of NPU 1 is down.",
        "node1: The link of NPU 2 is down.",
    ]


@given(st.integers(0, 50), st.integers(0, 100))
def test_a_run_that_goes_well_fits_one_screen_and_ends_with_its_answer(warnings, lines):
    shown = screen_lines(["careful"] * warnings, [], ["done"] * lines, ["Problems: none", "next: nothing to do"])
    assert len(shown) <= 30 and shown[-1] == ("", "next: nothing to do")
    hides = any("-v shows all" in line for _kind, line in shown)
    assert hides == (len(shown) < warnings + lines + 2) or warnings == 9


COMMAND = CommandLine("npuops", ["-i", "my hosts"])
TWO_JOBS = {"a": {}, "b": {}}
TO_CHECK = NextStep("to check", "check")


def drift(job):
    return error("file-drift", "", "", job=job)


@pytest.mark.parametrize(
    ("playbook", "result", "expected"),
    [
        ("bringup", Result(next_step=TO_CHECK), "to check: npuops check -i 'my hosts'"),
        ("status", Result(), "nothing to do"),
        ("bringup", Result(refusal="No.", next_step=TO_CHECK), "fix that, and run the same command again"),
        ("check", Result(findings=[error("link-down", "", "")]), "fix the errors, and run the same command again"),
        ("check", Result(findings=[drift("b")], published=TWO_JOBS), "up to date: npuops bringup b -i 'my hosts'"),
        ("check", Result(findings=[drift("b"), drift(None)], published=TWO_JOBS), ": npuops bringup -i 'my hosts'"),
        (
            "check",
            Result(findings=[warning("not-brought-up", "", "", job="a")], published={"a": {}}),
            "bringup -i 'my hosts'",
        ),
        (
            "check",
            Result(findings=[error("link-down", "", ""), drift("a")]),
            "after you fix the other errors, to bring",
        ),
        ("start", Result(findings=[error("job-failed", "", "", job="b")]), "fix the cause: npuops start b -i"),
        ("start", Result(findings=[error("start-timeout", "", "", job="b")], published=TWO_JOBS), "npuops status b -i"),
    ],
)
def test_the_next_command_follows_from_the_findings(playbook, result, expected):
    assert expected in closing_lines(result, playbook, False, COMMAND)[-1]


def test_the_next_command_keeps_the_chosen_jobs_and_is_given_only_if_it_is_whole():
    def line(check_mode=False, **command):
        return closing_lines(
            Result(next_step=TO_CHECK), "bringup", check_mode, CommandLine(jobs=["a", "b"], **command)
        )[-1]

    assert line() == "next: to check: ansible-playbook npuops.ascend.check -e ascend_only_jobs=a,b"
    assert line(is_whole=False) == "next: to check: run check with this run's options and ascend_only_jobs=a,b"
    assert line(check_mode=True) == "next: run the same command without --check"


def test_only_the_default_directory_is_skipped_and_asking_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (Output("ascend-out").is_skipped, list(tmp_path.iterdir())) == (False, [])
    monkeypatch.chdir("/proc")
    assert [Output(given).is_skipped for given in (None, "", "ascend-out", "mine")] == [True, True, True, False]


def test_a_repeated_file_of_variables_restarts_nothing():
    command = CommandLine("npuops", ["-e", "@vars.yml"])
    assert command.text_for("start", ["a"]) == "npuops start a -e @vars.yml -e ascend_restart=false"
