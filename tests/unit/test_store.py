"""The store between tasks."""

import multiprocessing
import subprocess
import sys

from plugins.plugin_utils.ansible_api.store import Key, Store
from tests.support.data import REPOSITORY

KEY = Key[dict]("job")


def test_only_the_processes_of_one_run_can_read_a_value(tmp_path):
    store = Store(str(tmp_path))
    worker = multiprocessing.get_context("fork").Process(target=store.put, args=(KEY, {"TOKEN": "hunter2"}))
    worker.start()
    worker.join()
    assert store.get(KEY) == {"TOKEN": "hunter2"}
    assert [b"hunter2" in path.read_bytes() for path in tmp_path.iterdir()] == [False]
    later = f"from {Store.__module__} import Key, Store; Store({str(tmp_path)!r}).get(Key('job'))"
    assert b"InvalidTag" in subprocess.run([sys.executable, "-c", later], cwd=REPOSITORY, capture_output=True).stderr


def test_all_workers_can_put_one_key_at_once(tmp_path):
    def put_often():
        for _time in range(300):
            Store(str(tmp_path)).put(KEY, {}, "1")

    workers = [multiprocessing.get_context("fork").Process(target=put_often) for _worker in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
