"""The earlier reports, and what is new and fixed since the last."""

import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.plugin_utils.check import history
from plugins.plugin_utils.check.history import archive_report, read_previous
from plugins.plugin_utils.reports.pages import check_page
from plugins.plugin_utils.runs import RUNNING, ServerRun
from tests.support.checks import changed, discovered, places, run_check
from tests.support.clusters import Cluster
from tests.support.data import REPOSITORY

A2 = {"hardware": "a2"}
LINK = [("link-down", "node2")]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("healthy"), [{**A2, "count": 3}], {})
    made.write()
    return made, discovered(made)


@pytest.fixture
def made(healthy):
    shutil.rmtree(healthy[0].directory / "ascend-out", ignore_errors=True)
    return healthy[0]


@pytest.fixture
def good(healthy):
    return healthy[1]


def with_port(servers, name, npu, unread=None, **live):
    port = servers[name].ports[npu]
    values = {key: value for key, value in {**port.live, **live}.items() if key != unread}
    port = replace(port, live=values, unread={**port.unread, unread: "it hung"} if unread else port.unread)
    return {**servers, name: replace(servers[name], ports={**servers[name].ports, npu: port})}


def changes(report):
    return [places(report["changes"][key]) for key in ("new", "fixed", "not_rechecked")]


def test_a_fault_is_new_once_and_fixed_once(made, good):
    down = with_port(good, "node2", 1, link="DOWN")
    first = run_check(made, good)
    second = run_check(made, down)
    assert (first["changes"], second["changes"]["since"]) == (None, first["time"])
    assert changes(second) == [LINK, [], []]
    assert changes(run_check(made, down)) == [[], [], []]
    assert changes(run_check(made, with_port(good, "node2", 5, link="DOWN"))) == [LINK, LINK, []]
    assert changes(run_check(made, good)) == [[], LINK, []]
    assert changes(run_check(made, good)) == [[], [], []]


@pytest.mark.parametrize(
    "gap",
    [
        lambda servers: {"servers": servers, "limit": ["node1"]},
        lambda servers: {"servers": changed(servers, "node2", dead=True)},
        lambda servers: {"servers": changed(servers, "node2", ascend_maintenance=True)},
        lambda servers: {"servers": with_port(servers, "node2", 1, unread="link")},
    ],
    ids=["limit", "dead", "maintenance", "unreadable"],
)
def test_what_was_not_checked_again_is_not_fixed_and_not_new_when_it_is_back(made, good, gap):
    down = with_port(good, "node2", 1, link="DOWN")
    run_check(made, down)
    for _run in range(2):
        assert changes(run_check(made, **gap(good)))[1:] == [[], LINK]
    assert changes(run_check(made, down))[0] == []
    run_check(made, **gap(good))
    assert LINK[0] in changes(run_check(made, good))[1]


def test_a_limited_run_fixes_a_fault_of_its_own_server_but_no_difference_from_others(made, good):
    odd = changed(with_port(good, "node2", 1, link="DOWN"), "node2", facts={"cann_version": "8.1.RC1"})
    run_check(made, odd)
    still_odd = changed(good, "node2", facts={"cann_version": "8.1.RC1"})
    assert changes(run_check(made, still_odd, limit=["node2"]))[1:] == [LINK, [("cann-differs", "node2")]]


def with_address_of(servers, name, other):
    """NPU 0 of `name` gets the address of NPU 0 of `other`."""
    first, *rest = servers[name].facts.devices
    devices = (replace(first, ip=servers[other].facts.devices[0].ip), *rest)
    return changed(servers, name, facts={"devices": devices})


def rewrite_findings(made, rewrite):
    path = made.directory / "ascend-out/report.json"
    report = json.loads(path.read_text())
    path.write_text(json.dumps({**report, "findings": list(map(rewrite, report["findings"]))}))


def found_in(report, key, rule):
    return [one["host"] for one in report["changes"][key] if one["rule"] == rule and "job" not in one]


@pytest.mark.parametrize(("dead", "key"), [("node1", "not_rechecked"), ("node3", "fixed")])
def test_a_conflict_is_fixed_only_if_its_peer_answers_whatever_the_message_says(made, good, dead, key):
    run_check(made, with_address_of(good, "node2", "node1"))
    rewrite_findings(made, lambda finding: {**finding, "message": "Unlike node3."})
    assert found_in(run_check(made, changed(good, dead, dead=True)), key, "duplicate-address") == ["node2"]


def test_a_conflict_in_a_report_without_peers_waits_for_the_servers_that_were_read_with_it(made, good):
    run_check(made, with_address_of(good, "node2", "node1"))
    rewrite_findings(made, lambda finding: {key: value for key, value in finding.items() if key != "peers"})
    for _run in range(2):
        report = run_check(made, changed(good, "node1", dead=True))
        assert found_in(report, "not_rechecked", "duplicate-address") == ["node2"]
    assert found_in(run_check(made, good), "fixed", "duplicate-address") == ["node2"]


def test_a_server_that_was_dead_already_is_no_peer_in_a_report_without_peers(made, good):
    without_node3 = changed(good, "node3", dead=True)
    run_check(made, with_address_of(without_node3, "node2", "node1"))
    rewrite_findings(made, lambda finding: {key: value for key, value in finding.items() if key != "peers"})
    assert found_in(run_check(made, without_node3), "fixed", "duplicate-address") == ["node2"]


def test_a_waived_finding_is_neither_fixed_nor_new(made, good):
    down = with_port(good, "node2", 1, link="DOWN")
    run_check(made, down)
    assert changes(run_check(made, down, waived=["link-down"])) == changes(run_check(made, down)) == [[], [], []]


def test_a_finding_is_fixed_only_by_a_run_with_the_option_that_found_it(cluster):
    made = cluster(A2, {**A2, "lossy": [5], "processes": {2: [{"pid": 4242, "name": "python", "memory_mb": 100}]}}, A2)
    found = places(run_check(made, pings="sample", idle=True)["findings"])
    assert found == [("leftover-process", "node2"), ("packet-loss", "node2")]
    assert changes(run_check(made)) == [[], [], found]


def test_drift_is_not_fixed_by_a_job_that_is_refused_or_not_selected(cluster):
    made = cluster(A2, A2, ascend_jobs={"a": {"hosts": "node1"}, "b": {"hosts": "node2"}})
    made.write()
    made.file("node1", "a").unlink()
    run_check(made)
    made.variables["ascend_only_jobs"] = "b"
    assert changes(run_check(made))[1:] == [[], [("file-drift", "node1")]]
    made.variables.update(ascend_only_jobs="*", ascend_mode="nonsense")
    assert changes(run_check(made))[1:] == [[], [("file-drift", "node1")]]


def test_a_job_that_can_no_longer_be_planned_fixes_none_of_its_findings(cluster):
    job = {"hosts": "node1", "framework": "vllm"}
    made = cluster({**A2, "visible": [0, 1], "has_hccs": False}, ascend_jobs={"serve": job})
    found = places(run_check(made, job_versions=True)["findings"])
    assert found == [("no-hccs-link", "node1"), ("package-missing", "node1")]
    made.variables["ascend_mode"] = "nonsense"
    assert changes(run_check(made, job_versions=True))[1:] == [[], found]


def test_memory_in_use_is_not_fixed_by_starting_a_job(cluster):
    made = cluster({**A2, "visible": [0, 1], "readings": {1: {"memory_used_mb": 30000}}})
    servers = discovered(made)
    run_check(made, servers)
    running = replace(servers["node1"], runs={"default": ServerRun(1, RUNNING, is_active=True)})
    assert changes(run_check(made, {"node1": running}))[1:] == [[], [("memory-in-use", "node1")]]


def test_each_servers_last_readings_outlive_runs_that_do_not_reach_it(made, good):
    first = run_check(made, good)
    run_check(made, good, limit=["node1"])
    run_check(made, changed(good, "node2", dead=True))
    previous, _skipped = read_previous(str(made.directory / "ascend-out"))
    kept = {server["name"]: server for server in previous.servers}
    assert sorted(kept) == ["node1", "node2", "node3"]
    assert (kept["node2"]["time"], len(kept["node2"]["devices"])) == (first["time"], 8)


def test_a_server_that_left_the_inventory_is_forgotten(made, good):
    run_check(made, with_port(good, "node2", 1, link="DOWN"))
    report = run_check(made, {name: server for name, server in good.items() if name != "node2"})
    assert (changes(report)[1:], report["earlier_servers"]) == ([[], []], [])


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("tests/release/*/*/report.json")), ids=lambda path: path.parent.name
)
def test_a_released_report_is_compared_and_still_makes_a_page(made, good, path):
    (made.directory / "ascend-out").mkdir()
    shutil.copy(path, made.directory / "ascend-out")
    old = json.loads(path.read_text())
    report = run_check(made, good, idle=True, pings="sample")
    gone = [one for one in old["findings"] if one.get("host") in good and one["rule"] in ("npu-health", "link-down")]
    assert report["changes"] and set(places(gone)) <= set(changes(report)[1])
    assert old["servers"][0]["name"].encode() in check_page(old)


@pytest.mark.parametrize(
    "damage", [b"", b'{"format": 1, "findi', b"\xff\xfe\x00", b"[" * 100_000, b'{"format": 2}'], ids=len
)
def test_a_damaged_report_is_kept_and_the_one_before_it_is_used(made, good, damage):
    directory = made.directory / "ascend-out"
    run_check(made, with_port(good, "node2", 1, link="DOWN"))
    archive_report(str(directory))
    (directory / "report.json").write_bytes(damage)
    report = run_check(made, good)
    assert (report["findings"], changes(report)) == ([], [[], LINK, []])
    assert max((directory / "report.history").iterdir()).read_bytes() == damage


@pytest.fixture(scope="module")
def full_report(healthy):
    made, good = healthy
    run_check(made, with_port(good, "node2", 1, link="DOWN"))
    return json.dumps(run_check(made, with_port(good, "node1", 1, link="DOWN"), limit=["node1", "node3"]))


@settings(max_examples=50)
@given(data=st.data())
def test_no_value_in_an_earlier_report_fails_a_check(healthy, full_report, data):
    made, good = healthy
    report = parent = json.loads(full_report)
    key = data.draw(st.sampled_from(list(report)))
    while isinstance(parent[key], (dict, list)) and parent[key] and data.draw(st.integers(0, 9)):
        parent = parent[key]
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(st.sampled_from([None, 1.5, -1, "\ud800", [], [[]], {}, {"a": None}]))
    (made.directory / "ascend-out").mkdir(exist_ok=True)
    (made.directory / "ascend-out/report.json").write_text(json.dumps(report))
    result = run_check(made, good)
    assert result["findings"] == [] and b"passed its check" in check_page(result)


def test_the_history_is_bounded_by_count_and_size_and_leaves_other_files(tmp_path, monkeypatch):
    def add(text):
        (tmp_path / "report.json").write_text(text)
        archive_report(str(tmp_path))
        return [path.read_text() for path in sorted((tmp_path / "report.history").iterdir())]

    add("first")
    (tmp_path / "report.history/mine.json").write_text("mine")
    for number in range(40):
        kept = add(str(number))
    assert kept == [*map(str, range(10, 40)), "mine"]
    monkeypatch.setattr(history, "KEPT_BYTES", 3)
    assert add("large") == ["39", "large", "mine"]
