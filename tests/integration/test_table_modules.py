"""The modules and filters on tables, through Ansible."""

import json

import pytest

from tests.support.tables import make_table, put

A2 = {"hardware": "a2"}
PATH = "/data/my table.json"


def test_a_given_table_is_written_once_with_check_mode_and_diff(cluster):
    made = cluster(A2)
    file, write = made.root() / PATH[1:], {"path": PATH, "table": make_table()}
    (checked,) = made.module("rank_table", [write], "--check", "--diff")
    assert (checked["changed"], json.loads(checked["diff"][0]["after"]), file.exists()) == (True, make_table(), False)
    results = made.module(
        "rank_table", [write, {**write, "table": json.dumps(make_table())}, {**write, "mode": "0600"}]
    )
    assert [result["changed"] for result in results] == [True, False, True]
    assert (json.loads(file.read_text()), file.stat().st_mode & 0o777) == (make_table(), 0o600)
    removals = made.module("rank_table", [{"path": PATH, "state": "absent"}] * 2)
    assert ([result["changed"] for result in removals], file.exists(), file.parent.exists()) == (
        [True, False],
        False,
        True,
    )


def test_a_refusal_names_its_cause_and_leaves_the_old_file(cluster):
    made = cluster(A2)
    (made.root() / "t.json").write_text("old")
    cases = {
        "is also at /server_list/0": {"table": put(make_table(), "/server_list/1/server_id", "10.0.0.1")},
        "does not end in lower-case .json": {"path": "/t.JSON"},
        "not an absolute path": {"path": "t.json"},
        "in quotes": {"mode": 416},
        "MindIE refuses a table of mode 0644": {"mode": "0644", "framework": "mindie"},
        "no user 'no-such'": {"owner": "no-such"},
        "generation '910b' is unknown": {"generation": "910b"},
        "mutually exclusive": {"src": "x.json"},
    }
    results = made.module("rank_table", [{"path": "/t.json", "table": make_table(), **one} for one in cases.values()])
    assert [cause for cause, result in zip(cases, results) if not (result["failed"] and cause in result["msg"])] == []
    assert (made.root() / "t.json").read_text() == "old"


def test_a_file_is_rewritten_clean_in_place(cluster):
    made = cluster(A2)
    saved = ("// ours\r\n" + json.dumps(put(make_table(), "/server_count", 2))).encode("utf-16")
    (made.root() / "t.json").write_bytes(saved)
    first, second = made.module(
        "rank_table", [{"path": "/t.json", "src": "/t.json", "remote_src": True, "backup": True}] * 2
    )
    assert (first["repairs"], second["changed"]) == (["encoding", "comment", "number-for-string"], False)
    assert json.loads((made.root() / "t.json").read_text()) == make_table()
    assert (made.root() / first["backup_file"][1:]).read_bytes() == saved


def test_the_module_builds_from_facts_what_the_role_builds(cluster):
    made = cluster(A2, A2)
    made.bringup(ascend_devices="2-3")
    root = {"root": "{{ ascend_root }}"}
    build = {"npuops.ascend.rank_table": {"path": "/t.json", "hosts": "ascend", "devices": "2-3", **root}}
    assert "has no facts. Run npuops.ascend.npu_facts" in made.play([build])
    assert made.play([{"npuops.ascend.npu_facts": root}, build]).status == 0
    assert (made.root("node2") / "t.json").read_bytes() == made.file().read_bytes()


def test_inside_a_pod_one_host_writes_its_own_table(cluster):
    made = cluster(A2)
    root = {"root": str(made.root())}
    tasks = [
        {"npuops.ascend.npu_facts": root},
        {"npuops.ascend.rank_table": {"path": "/t.json", "hosts": "localhost", **root}},
    ]
    run = made.play(tasks, hosts="localhost", environment={"HOST_IP": "10.7.0.1", "POD_IP": "10.244.0.9"})
    assert run.status == 0
    (server,) = json.loads((made.root() / "t.json").read_text())["server_list"]
    assert (server["server_id"], server["container_ip"]) == ("10.7.0.1", "10.244.0.9")


def test_info_checks_a_file_on_a_server_or_the_controller(cluster):
    made = cluster(A2)
    for directory in (made.root(), made.directory):
        (directory / "t.txt").write_text(json.dumps(make_table()))
        (directory / "t.txt").chmod(0o644)
        (directory / "link.json").symlink_to("t.txt")
    with (made.root() / "huge.json").open("wb") as file:
        file.truncate(1 << 30)
    options = {"framework": "mindie", "owner": 54321}
    cases = [{"path": "/link.json", **options}, {"path": "link.json", "remote_src": False, **options}]
    remote, local, huge, absent = made.module(
        "rank_table_info", [*cases, {"path": "/huge.json"}, {"path": "/no.json"}], "--check"
    )
    for result in (remote, local):
        assert (result["changed"], result["valid"], result["format"]) == (False, False, "1.0")
        assert [one["rule"] for one in result["findings"]] == ["symlink", "file-mode", "file-owner", "file-name"]
    assert huge["findings"][-1]["rule"] == "too-large"
    assert absent["failed"] and "No such file" in absent["msg"]


def test_filters_take_ansibles_own_values(cluster):
    made = cluster(A2, parts=[make_table(1), make_table(1, first=2)])
    results = {
        "merged": "{{ parts | npuops.ascend.merge_rank_tables }}",
        "clean": "{{ parts[0] | to_json | npuops.ascend.rank_table_findings(generation='a2') }}",
        "faulty": "{{ parts[0] | combine({'status': none}) | npuops.ascend.rank_table_findings }}",
    }
    assert made.play([{"set_fact": {"results": results}}]).status == 0
    assert (made.results["merged"], made.results["clean"]) == (make_table(), [])
    assert [finding["path"] for finding in made.results["faulty"]] == ["/status"]


@pytest.mark.usefixtures("as_root")
def test_a_jobs_table_can_belong_to_a_containers_uid(cluster):
    made = cluster(A2, A2, ascend_jobs={"serve": {"framework": "mindie", "owner": 54321, "group": 54322}})
    assert made.bringup().status == 0
    owner = made.file("node2", "serve").stat()
    assert (owner.st_uid, owner.st_gid) == (54321, 54322)
