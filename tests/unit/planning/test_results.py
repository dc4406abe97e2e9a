"""Which servers a run's findings fail, and which jobs they leave ready."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils.findings import error, warning
from plugins.plugin_utils.plan.results import JobPlace, JobResult, assign_failures, host_results

HOSTS = ["n1", "n2", "n3"]
LOW, HIGH = frozenset(range(4)), frozenset(range(4, 8))
JOBS = [
    JobResult("a", True, {"n1": JobPlace("/a", 0, LOW), "n2": JobPlace("/a", 1, LOW)}),
    JobResult("b", True, {"n2": JobPlace("/b", 0, HIGH), "n3": JobPlace("/b", 1, HIGH)}),
]


def fault(rule="rule", **where):
    return error(rule, "Something is wrong.", "Fix it.", **where)


@pytest.mark.parametrize(
    ("findings", "hosts", "failed_before", "expected"),
    [
        ([fault(host="n2", job="a")], HOSTS, [], ["n2"]),
        ([fault(hosts=["n1", "n3"])], HOSTS, [], ["n1", "n3"]),
        ([fault(job="b")], HOSTS, [], ["n2", "n3"]),
        ([fault(job="unreadable")], HOSTS, [], HOSTS),
        ([fault()], HOSTS, [], HOSTS),
        ([fault(job="b"), fault(host="n3")], HOSTS, [], ["n3"]),
        ([fault(), fault(host="n3")], HOSTS, [], HOSTS),
        ([fault()], ["n1", "n2"], ["n3"], ["n1", "n2"]),
        ([fault(host="n1", caused_by=["n3"]), fault(caused_by=["n3"])], HOSTS, [], ["n3"]),
        ([fault(host="n1", caused_by=["n3"])], ["n1", "n2"], ["n3"], []),
        ([fault(host="n1", caused_by=["outside"])], HOSTS, [], ["n1"]),
        ([fault(job="a"), fault(host="n3")], HOSTS, [], HOSTS),
        ([fault(host="n3", job="b")], ["n1", "n2"], [], ["n2"]),
        ([fault(host="n3", job="b"), fault(job="b")], ["n1", "n2"], ["n3"], []),
        ([fault(job="a")], ["n1", "n2"], ["n3"], ["n1", "n2"]),
        ([fault(job="b")], ["n1"], [], ["n1"]),
    ],
)
def test_findings_fail_the_servers_that_they_point_at(findings, hosts, failed_before, expected):
    assert sorted(assign_failures(findings, JOBS, hosts, failed_before)) == expected


_NAMES = st.sampled_from([*HOSTS, "outside"])
_FINDINGS = st.builds(
    fault,
    job=st.sampled_from([None, "a", "b", "unreadable"]),
    host=st.none() | _NAMES,
    caused_by=st.lists(_NAMES, max_size=2, unique=True),
    hosts=st.none() | st.lists(_NAMES, min_size=2, unique=True),
)


@given(st.lists(_FINDINGS, min_size=1, max_size=5), st.lists(st.sampled_from(HOSTS), min_size=1, unique=True))
def test_an_error_always_fails_the_run_and_is_printed_by_exactly_one_server(findings, hosts):
    failures = assign_failures(findings, JOBS, hosts, [])
    printed = [id(finding) for failure in failures.values() for finding in failure.findings]
    assert sorted(printed) == sorted(map(id, findings))
    assert set(failures) <= set(hosts)
    for failure in failures.values():
        assert bool(failure.findings) != bool(failure.printed_by)
        assert failure.findings or failures[failure.printed_by].findings


@pytest.mark.parametrize(
    ("finding", "ok", "ready"),
    [
        (warning("speed-differs", "", "", host="n2"), True, [True, True]),
        (warning("not-brought-up", "", "", job="a"), True, [False, True]),
        (warning("not-checked", "", "", job="b"), True, [True, None]),
        (warning("outdated-table", "", ""), True, [False, False]),
        (fault(job="b", host="n2"), False, [True, False]),
        (fault(host="n1"), False, [False, True]),
        (fault(host="n2"), False, [False, False]),
        (fault(host="n2", device=6), False, [True, False]),
        (fault(hosts=["n3", "outside"]), False, [True, False]),
        (fault("fabric-down"), False, [False, False]),
        (fault("export-refused"), False, [True, True]),
    ],
)
def test_a_job_is_ready_unless_a_finding_concerns_it(finding, ok, ready):
    result = host_results(JOBS, [finding], HOSTS)["n2"]
    assert (result["ok"], [job["ready"] for job in result["jobs"].values()]) == (ok, ready)
