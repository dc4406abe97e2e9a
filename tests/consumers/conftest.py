import os
from pathlib import Path

import pytest

from tests.support.programs import lacking


@pytest.fixture
def consumer_bin():
    """The directory with the programs of requirements/consumers.txt, and their Python."""
    return Path(os.environ.get("NPUOPS_CONSUMER_BIN") or lacking("run this with make test-consumers"))
