import pytest

from tests.support.runs import Server


@pytest.fixture
def server(tmp_path):
    made = Server(tmp_path)
    yield made
    for job in "ab":
        made.stop(job, grace=0)
