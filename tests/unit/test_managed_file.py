"""Atomic writes, backups, removal and diffs."""

import errno
import os
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugins.module_utils import temporary_file
from plugins.module_utils.host import Host
from plugins.module_utils.managed_file import Delivery, DesiredFile
from plugins.module_utils.packing import checksum, pack
from plugins.module_utils.safe_paths import open_directory

NEW = b'{"new": 1}\n'
PATH = "/etc/job/hccl.json"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "etc/job").mkdir(parents=True)
    return tmp_path / "etc/job/hccl.json"


@pytest.fixture
def deliver(tmp_path):
    def run(content=NEW, check=False, backup=False, sent=True, path=PATH, **desired):
        contents = {checksum(content): pack(content)} if content and sent else {}
        delivery = Delivery(Host(str(tmp_path)), contents, os.geteuid, check, True, backup)
        return delivery.deliver(DesiredFile(path, content and checksum(content), **{"mode": "0640", **desired}))

    return run


def test_a_file_is_written_once_with_its_mode_whatever_the_umask(deliver, tmp_path):
    old = os.umask(0o077)
    try:
        assert [deliver()["changed"], deliver()["changed"]] == [True, False]
    finally:
        os.umask(old)
    written = tmp_path / "etc/job/hccl.json"
    assert written.read_bytes() == NEW
    assert [stat.S_IMODE(path.stat().st_mode) for path in (written, written.parent)] == [0o640, 0o755]


def test_threads_that_make_directories_leave_the_umask_as_it_was(tmp_path, monkeypatch):
    mkdir, begun = os.mkdir, threading.Event()

    def slow_mkdir(name, *arguments, **options):
        begun.set()
        time.sleep(float(name))
        mkdir(name, *arguments, **options)

    def make(seconds):
        with open_directory(f"{tmp_path}/{seconds}", create=True):
            pass

    monkeypatch.setattr(os, "mkdir", slow_mkdir)
    old = os.umask(0o077)
    try:
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(make, 0.1)
            assert begun.wait(30)
            make(0.2)
            first.result()
    finally:
        left = os.umask(old)
    assert left == 0o077


def test_a_reader_of_the_old_file_never_sees_the_new_one(deliver, file):
    file.write_text("old")
    with file.open() as reader:
        deliver()
        assert (reader.read(), file.read_bytes()) == ("old", NEW)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(deliver, file, monkeypatch):
    def full(_handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in deliver()["error"]
    assert (file.read_text(), os.listdir(file.parent)) == ("old", ["hccl.json"])


def test_check_mode_shows_the_difference_and_writes_nothing(deliver, file):
    file.write_text("old")
    file.chmod(0o644)
    result = deliver(check=True, backup=True)
    shown = [(entry["before"], entry["after"]) for entry in result["diff"]]
    assert shown == [("old", NEW.decode()), ({"mode": "0644"}, {"mode": "0640"})]
    assert (result["changed"], file.read_text(), os.listdir(file.parent)) == (True, "old", ["hccl.json"])


def test_content_is_needed_only_when_it_differs(deliver, file):
    assert deliver(sent=False) == {"path": PATH, "changed": False, "missing": True}
    file.write_bytes(NEW)
    file.chmod(0o666)
    assert (deliver(sent=False)["changed"], stat.S_IMODE(file.stat().st_mode)) == (True, 0o640)


@pytest.mark.parametrize("target", ["precious", "nowhere"])
def test_a_link_is_refused_and_left_alone(deliver, file, tmp_path, target):
    (tmp_path / "precious").write_text("old")
    file.symlink_to(tmp_path / target)
    assert "is a symbolic link" in deliver()["error"]
    assert (file.is_symlink(), (tmp_path / "precious").read_text()) == (True, "old")


def test_a_directory_link_that_hccl_would_not_open_is_refused(deliver, tmp_path):
    (tmp_path / "x.json.d").mkdir()
    (tmp_path / "tables").symlink_to("/x.json.d")
    assert "leads to /x.json.d/t.json" in deliver(path="/tables/t.json", for_hccl=True)["error"]


def test_a_backup_keeps_the_old_content(deliver, file, tmp_path):
    file.write_text("old")
    assert (tmp_path / deliver(backup=True)["backup_file"].lstrip("/")).read_text() == "old"
    assert "backup_file" not in deliver(backup=True)


def test_removal_keeps_a_directory_that_holds_anything_else(deliver, file):
    file.write_text("old")
    (file.parent / "notes").touch()
    assert [deliver(None, own_directory=True)["changed"] for _run in range(2)] == [True, False]
    assert os.listdir(file.parent) == ["notes"]


@pytest.mark.usefixtures("as_root")
def test_a_containers_uid_needs_no_account(deliver, file):
    assert [deliver(owner="54321", group="54322")["changed"] for _run in range(2)] == [True, False]
    assert (file.stat().st_uid, file.stat().st_gid) == (54321, 54322)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"owner": "no-such"}, "no user 'no-such'"), ({"group": "no-such"}, "no group"), ({"path": "t.json"}, "absolute")],
)
def test_a_bad_option_names_the_cause(deliver, file, options, cause):
    assert cause in deliver(**options)["error"]
    assert not file.exists()


def test_a_directory_in_the_files_place_is_refused(deliver, file):
    file.mkdir()
    assert "is a directory" in deliver()["error"]


def test_a_file_that_changed_after_the_plan_read_it_is_left_alone(deliver, file):
    file.write_text("another run's")
    for replaces in ("", checksum(b"old")):
        for content in (NEW, None):
            assert "changed after it was read" in deliver(content, replaces=replaces)["error"]
    assert file.read_text() == "another run's"
    assert deliver(replaces=checksum(b"another run's"))["changed"]
    assert deliver(replaces="") == {"path": PATH, "changed": False}


def test_a_write_removes_only_the_temporary_files_of_killed_writers(deliver, file):
    with open_directory(str(file.parent)) as handle, temporary_file.beside(handle, file.name) as (_open, in_use):
        for name in (".env.sh.abc.npuops-tmp", "mine.npuops-tmp", ".other"):
            (file.parent / name).touch()
        deliver()
        assert set(os.listdir(file.parent)) == {"hccl.json", in_use, "mine.npuops-tmp", ".other"}


@pytest.mark.parametrize("check", [True, False])
def test_a_directory_link_that_leads_nowhere_is_named(tmp_path, check):
    (tmp_path / "job").symlink_to("/not/mounted")
    delivery = Delivery(Host(), {checksum(NEW): pack(NEW)}, os.geteuid, check, False)
    result = delivery.deliver(DesiredFile(f"{tmp_path}/job/deeper/hccl.json", checksum(NEW), mode="0640"))
    assert f"{tmp_path}/job is a link to /not/mounted" in result["error"]
