import pytest

from tests.support import fake_docker
from tests.support.programs import need_namespaces


@pytest.fixture
def docker(as_root, monkeypatch, tmp_path):
    """Makes the stand-in the engine. It returns the engine's calls so far."""
    need_namespaces()
    monkeypatch.setenv("DOCKER", fake_docker.install(tmp_path))
    return lambda: fake_docker.calls(tmp_path)


@pytest.fixture
def deployed(cluster):
    """Servers that have the files of the job j, whose framework is custom unless a key says otherwise."""

    def make(count=1, others=None, **job):
        jobs = {"j": {"framework": "custom", "devices": 0, **job}, **(others or {})}
        made = cluster({"hardware": "a2", "visible": [0, 1], "count": count}, ascend_jobs=jobs, ascend_wait="none")
        made.write()
        for script in made.directory.glob("cluster/**/etc/npuops/*/*.sh"):
            script.chmod(0o755)
        return made

    return make
