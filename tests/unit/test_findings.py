"""Capping repeated findings changes what is printed, and never who fails or which job is ready."""

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.plugin_utils.findings import ERROR, WARNING, Finding, cap_repeats, count_findings, error
from plugins.plugin_utils.plan.results import JobPlace, JobResult, host_results

HOSTS = ["node0", "node1", "node2", "node3"]
JOBS = [
    JobResult("a", True, {host: JobPlace("/a", devices=frozenset({0})) for host in HOSTS[:2]}),
    JobResult("b", True, {host: JobPlace("/b", devices=frozenset({1})) for host in HOSTS[1:]}),
]
FINDINGS = st.builds(
    Finding,
    severity=st.sampled_from([ERROR, WARNING]),
    rule=st.sampled_from(["link-down", "not-brought-up"]),
    message=st.just("It is wrong."),
    fix=st.just(""),
    job=st.sampled_from([None, None, "a", "b"]),
    host=st.sampled_from([None, *HOSTS]),
    device=st.sampled_from([None, 0, 1]),
)


def test_repeats_past_the_cap_become_one_finding_with_their_count_and_servers():
    links = [error("link-down", "It is down.", "", host=f"node{number // 2}") for number in range(7)]
    other = error("mtu-differs", "It differs.", "", host="node9")

    *first, rest, last = cap_repeats([*links, other], most=3)

    assert (first, last) == (links[:3], other)
    assert (rest.severity, rest.rule, rest.count, rest.hosts) == (ERROR, "link-down", 4, ["node1", "node2", "node3"])
    assert rest.message == "4 more errors of the rule link-down are not shown, on node1, node2, node3."


def named(findings):
    return {(finding.severity, host) for finding in findings for host in finding.named_hosts}


def not_ready(findings):
    results = host_results(JOBS, findings, HOSTS).values()
    return {name for result in results for name, job in result["jobs"].items() if not job["ready"]}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(FINDINGS, max_size=30), st.integers(0, 2))
def test_a_cap_hides_no_server_and_makes_no_job_ready(findings, most):
    capped = cap_repeats(findings, most)

    assert count_findings(capped) == len(findings)
    assert named(capped) == named(findings)
    assert not_ready(capped) >= not_ready(findings)
    assert cap_repeats(capped, most) == capped
