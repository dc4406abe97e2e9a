"""Root works in a directory that belongs to a job's owner, who has put links there."""

import os
import subprocess

import pytest

from plugins.module_utils import managed_file
from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.managed_file import Delivery, DesiredFile
from plugins.module_utils.model_config_file import read_config_file
from plugins.module_utils.packing import checksum, pack
from plugins.module_utils.table_file import read_table_file
from plugins.plugin_utils.plan.writes import ExpectedFiles, read_back_command

pytestmark = pytest.mark.usefixtures("as_root")

OWNER = 54321
PRIVATE = b"only root may read this\n"
NEW = b"new\n"


@pytest.fixture
def root(tmp_path):
    """/home and /home/job are the owner's. /private/file is root's."""
    for name in ("home", "home/job"):
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, OWNER, OWNER)
    (tmp_path / "private").mkdir(mode=0o700)
    (tmp_path / "private/file").write_bytes(PRIVATE)
    return tmp_path


def plant(link, target):
    if link.is_dir():
        link.rmdir()
    link.symlink_to(target)
    os.lchown(link, OWNER, OWNER)


def deliver(root, content, prefix=False, check=False, path="/home/job/file"):
    host, path = (Host(str(root)), path) if prefix else (Host(), f"{root}{path}")
    contents = {checksum(content): pack(content)} if content else {}
    desired = DesiredFile(path, content and checksum(content), str(OWNER), mode="0666", own_directory=True)
    return Delivery(host, contents, os.geteuid, check, diff_mode=True, backup=True).deliver(desired)


def assert_untouched(root, result):
    found = (root / "private/file").stat()
    assert (found.st_uid, found.st_mode & 0o002, (root / "private/file").read_bytes()) == (0, 0, PRIVATE)
    assert os.listdir(root / "private") == ["file"]
    assert not [entry for entry in result.get("diff", []) if "only root" in entry["before"]]


@pytest.mark.parametrize("content", [NEW, PRIVATE, None], ids=["write", "chown", "remove"])
@pytest.mark.parametrize(("prefix", "check"), [(False, False), (True, False), (False, True)])
def test_a_link_in_the_directorys_place_is_refused(root, content, prefix, check):
    plant(root / "home/job", "../private")
    result = deliver(root, content, prefix, check)
    assert_untouched(root, result)
    assert "/home/job is a link to '../private' that uid 54321 can change" in result["error"]


@pytest.mark.parametrize("target", ["../private", "../private/new", "../roots-link"])
def test_no_directory_is_made_behind_a_link(root, target):
    (root / "roots-link").symlink_to("private")
    plant(root / "home/job", target)
    result = deliver(root, NEW, prefix=True, path="/home/job/deeper/file")
    assert_untouched(root, result)
    assert "root does not follow it" in result["error"]


@pytest.mark.parametrize("content", [NEW, PRIVATE, None], ids=["write", "chown", "remove"])
@pytest.mark.parametrize("check", [False, True])
def test_a_symbolic_link_in_the_files_place_is_refused(root, content, check):
    plant(root / "home/job/file", root / "private/file")
    result = deliver(root, content, check=check)
    assert_untouched(root, result)
    assert "is a symbolic link" in result["error"] and (root / "home/job/file").is_symlink()


@pytest.mark.parametrize("content", [NEW, PRIVATE, None], ids=["write", "chown", "remove"])
def test_a_hard_link_in_the_files_place_is_replaced(root, content):
    file = root / "home/job/file"
    os.link(root / "private/file", file)
    result = deliver(root, content)
    assert_untouched(root, result)
    assert result["changed"]
    assert (file.read_bytes(), file.stat().st_uid) == (content, OWNER) if content else not os.path.lexists(file)


@pytest.mark.parametrize("step", ["differences", "back_up", "apply"])
@pytest.mark.parametrize("name", ["home/job", "home/job/file"])
def test_a_link_that_appears_during_the_run_is_not_followed(root, monkeypatch, step, name):
    (root / "home/job/file").write_text("old")
    real_step = getattr(managed_file, step)

    def swap_first(*arguments):
        (root / name).rename(root / "home/moved")
        plant(root / name, root / name.replace("home/job", "private"))
        return real_step(*arguments)

    monkeypatch.setattr(managed_file, step, swap_first)
    assert_untouched(root, deliver(root, NEW))
    assert PRIVATE not in [path.read_bytes() for path in (root / "home").rglob("*~")]


def test_roots_own_link_and_a_users_link_to_their_own_directory_are_followed(root):
    (root / "etc").symlink_to("private")
    plant(root / "home/alias", "job")
    for path in ("/etc/new", "/home/alias/new"):
        assert deliver(root, NEW, path=path)["changed"]
    assert (root / "private/new").read_bytes() == (root / "home/job/new").read_bytes() == NEW


def test_a_loop_of_links_is_an_error(root):
    (root / "loop").symlink_to("loop")
    assert "Too many levels" in deliver(root, NEW, path="/loop/file")["error"]


@pytest.mark.parametrize("read", [read_config_file, lambda host, path: read_table_file(host, path, None)])
@pytest.mark.parametrize(("name", "target"), [("home/job", "/private"), ("home/job/file", "/private/file")])
def test_a_users_link_is_read_only_if_that_user_could_read_its_target(root, read, name, target):
    plant(root / name, target)
    for directory_mode, file_mode in ((0o700, 0o644), (0o755, 0o640)):
        (root / "private").chmod(directory_mode)
        (root / "private/file").chmod(file_mode)
        with pytest.raises(AscendError, match="root does not follow it"):
            read(Host(str(root)), "/home/job/file")
    (root / "private/file").chmod(0o644)
    assert read(Host(str(root)), "/home/job/file")


def test_the_read_back_takes_no_link_or_pipe_for_the_file(root):
    def is_same():
        command = read_back_command([ExpectedFiles("j", f"{root}/home/job", {"file": checksum(PRIVATE)})])
        return subprocess.run(["sh", "-c", command], capture_output=True, timeout=60).stdout.endswith(b"same:j\n")

    file = root / "home/job/file"
    answers = []
    for make in (
        lambda: file.write_bytes(PRIVATE),
        lambda: plant(file, root / "private/file"),
        lambda: os.mkfifo(file),
    ):
        make()
        answers.append(is_same())
        file.unlink()
    plant(root / "home/job", "../private")
    assert [*answers, is_same()] == [True, False, False, False]
