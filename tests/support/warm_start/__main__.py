"""Runs a program that calls ansible-playbook many times: python -m tests.support.warm_start ansible-lint"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.warm_start import set_up, with_warm_programs

with tempfile.TemporaryDirectory(prefix="npuops-tests-") as directory:
    set_up(Path(directory))
    sys.exit(subprocess.call(sys.argv[1:], env=with_warm_programs(os.environ)))
