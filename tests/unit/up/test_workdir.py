"""A server's side of `files`, on real directories."""

import contextlib
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.code.listing import code_checksum, make_bundle, split_bundle
from plugins.module_utils.code.workdir import Workdir, Writer
from plugins.module_utils.packing import checksum
from plugins.module_utils.safe_paths import open_directory
from tests.support.code import read_tree, write_tree

# A name is a file in one tree, and a directory or a link in the next.
PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
TREES = st.dictionaries(PATHS, st.sampled_from(["1", "2", "-> a", "-> b"]), min_size=1, max_size=5).map(
    lambda tree: {name: text for name, text in tree.items() if not any(one.startswith(f"{name}/") for one in tree)}
)


def entries_of(tree):
    return {
        name: f"link:{text[3:]}" if text.startswith("-> ") else f"file:{checksum(text.encode())}"
        for name, text in tree.items()
    }


def send(top, tree, server="node1"):
    """The difference. With foreign names in it, nothing is written."""
    contents = split_bundle(make_bundle(text.encode() for text in tree.values()))
    with open_directory(str(top)) as handle:
        workdir = Workdir(handle, str(top))
        difference = workdir.compare(entries_of(tree))
        if not difference.foreign:
            workdir.update(entries_of(tree), difference, Writer("train", server, 0o750, contents))
    return difference


def recorded_code(top):
    with open_directory(str(top)) as handle:
        return Workdir(handle, str(top)).code


@contextlib.contextmanager
def killed_after(renames):
    real, left = os.rename, iter(range(renames))

    def rename(*names, **places):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*names, **places)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(os, "rename", rename)
        yield


@settings(max_examples=40)
@given(st.lists(st.tuples(TREES, st.integers(0, 8)), max_size=3), TREES)
def test_after_any_sends_whole_or_cut_the_next_leaves_exactly_its_files_and_the_jobs_own(tmp_path, past, tree):
    top = write_tree(Path(tempfile.mkdtemp(dir=tmp_path)), {"out/step-1.pt": "weights"})
    for old, renames in past:
        with killed_after(renames):
            send(top, old)
        if recorded_code(top) == code_checksum(entries_of(old)):
            assert read_tree(top) == {**old, "out/step-1.pt": "weights"}
    assert send(top, tree).edited == []
    assert read_tree(top) == {**tree, "out/step-1.pt": "weights"}
    assert send(top, tree).touched == []
    assert sorted(os.listdir(top / ".npuops-sent")) == ["files.json", "jobs"]


@settings(max_examples=6)
@given(st.lists(TREES, min_size=2, max_size=3))
def test_sixteen_servers_write_one_directory_at_once(tmp_path, trees):
    top = Path(tempfile.mkdtemp(dir=tmp_path))
    for tree in trees:
        with ThreadPoolExecutor(16) as pool:
            differences = list(pool.map(send, [top] * 16, [tree] * 16, range(16)))
        assert [one.foreign + one.edited + one.kept for one in differences] == [[]] * 16
        assert (read_tree(top), recorded_code(top)) == (tree, code_checksum(entries_of(tree)))


def test_an_edit_on_the_server_is_replaced_but_never_lost(tmp_path):
    send(tmp_path, {"a.py": "1", "log/results.csv": "", "old.py": "1", "gone.py": "1"})
    write_tree(tmp_path, {"log/results.csv": "loss 3", "old.py": "mine", "gone.py": None})
    difference = send(tmp_path, {"a.py": "1", "log/results.csv": "", "gone.py": "1"})
    assert (difference.new, difference.edited, difference.kept) == (["gone.py"], ["log/results.csv"], ["old.py"])
    assert read_tree(tmp_path) == {"a.py": "1", "log/results.csv": "", "old.py": "mine", "gone.py": "1"}
    assert [path.read_text() for path in tmp_path.glob(".npuops-sent/edited/*/log/results.csv")] == ["loss 3"]


@pytest.mark.parametrize(
    ("theirs", "ours", "foreign"),
    [({"a": "2"}, {"a": "1"}, "a"), ({"a": "2"}, {"a/b": "1"}, "a"), ({"a/b/c": "2"}, {"a": "1"}, "a/b/c")],
)
def test_a_file_that_was_not_sent_is_in_the_way(tmp_path, theirs, ours, foreign):
    assert send(write_tree(tmp_path, theirs), ours).foreign == [foreign]


def test_a_copy_made_by_hand_is_taken_over(tmp_path):
    assert send(write_tree(tmp_path, {"a": "1"}), {"a": "1"}).touched == []
    assert send(tmp_path, {"a": "2"}).changed == ["a"]


def test_a_directory_goes_with_its_last_sent_file_unless_the_job_wrote_into_it(tmp_path):
    send(tmp_path, {"x": "1", "old/in/a": "1", "out/README": "1"})
    write_tree(tmp_path, {"out/step-1.pt": "weights"})
    send(tmp_path, {"x": "1"})
    assert sorted(os.listdir(tmp_path)) == [".npuops-sent", "out", "x"]


def test_no_link_on_the_server_is_followed(tmp_path):
    top, outside = tmp_path / "work", write_tree(tmp_path / "outside", {"a": "1"})
    top.mkdir()
    send(top, {"lib/a": "1", "b": "1"})
    (top / "lib").rename(top / "moved")
    (top / "lib").symlink_to(outside)
    (top / "b").unlink()
    (top / "b").symlink_to(outside / "a")
    assert send(top, {"lib/a": "2"}).foreign == ["lib"]
    send(top, {"b": "2"})
    assert (read_tree(outside), (top / "b").read_text()) == ({"a": "1"}, "2")


@pytest.mark.parametrize("name", ["../victim", "/victim", "a/../../victim"])
def test_no_name_in_an_edited_record_leads_outside(tmp_path, name):
    record = json.dumps({"format": 1, "code": None, "files": {name: [entries_of({"": "1"})[""]]}})
    write_tree(tmp_path, {"victim": "1", "work/a/b": "", "work/.npuops-sent/files.json": record})
    assert send(tmp_path / "work", {"c": "1"}).removed == []
    assert (tmp_path / "victim").exists()


@pytest.mark.parametrize("record", ["", "[]", '{"format": 1, "files": 3}', '{"format": 2, "code": "", "files": {}}'])
def test_with_a_damaged_record_nothing_counts_as_sent(tmp_path, record):
    send(tmp_path, {"a": "1"})
    write_tree(tmp_path, {".npuops-sent/files.json": record})
    assert send(tmp_path, {"a": "2"}).foreign == ["a"]
