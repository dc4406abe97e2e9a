import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.clusters import Cluster

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def outside_kubernetes(monkeypatch):
    for name in ("POD_IP", "HOST_IP", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cluster(tmp_path):
    """Builds an embedded cluster from server entries; keyword arguments are the group's variables."""
    return lambda *servers, **variables: Cluster(tmp_path, servers, variables)


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can give a file away")
