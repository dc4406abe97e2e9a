import os

import pytest

from tests.support.data import REPOSITORY


@pytest.fixture(autouse=True)
def deprecation_log(tmp_path_factory, monkeypatch):
    """Fails a test in which our code causes a deprecation warning of Python's, on the controller or a server."""
    log = tmp_path_factory.mktemp("deprecations") / "log"
    monkeypatch.setenv("NPUOPS_DEPRECATION_LOG", str(log))
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests/support/deprecations"), prepend=os.pathsep)
    yield log
    assert not log.exists(), log.read_text()
