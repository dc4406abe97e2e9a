"""Spares each ansible-playbook its start-up, which is two thirds of a small run: the run is forked from a loaded one.

`Cluster.ansible` uses it. The untouched command runs in molecule, the demo, the packaging tests and the matrix, for a
test that has Ansible settings or collections of its own, and everywhere with NPUOPS_COLD_START=1.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

from simulator import cluster
from tests.support.command import link_collection, write_command


def set_up(directory):
    """The servers start when they are first needed, and end with this process."""
    real = Path(sys.executable).with_name("ansible-playbook")
    if os.environ.get("NPUOPS_COLD_START") or os.environ.get("NPUOPS_ANSIBLE_BIN") or not _has_pidfd():
        return
    link_collection(directory / "collections")
    write_command(directory / "bin/npuops")
    words = [sys.executable, "-IS", Path(__file__).with_name("client.py"), real, directory, os.getpid()]
    script = directory / "bin/ansible-playbook"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    script.chmod(0o755)
    (directory / "site").mkdir()
    shutil.copy(Path(__file__).with_name("usercustomize.py"), directory / "site")
    os.environ["NPUOPS_WARM_START"] = str(directory)


def use_system_python():
    """As the embedded servers' Python, if it is our version. Few packages lie in its site, so it starts sooner."""
    python = "/usr/bin/python{}.{}".format(*sys.version_info)
    if "NPUOPS_SERVER_PYTHON" not in os.environ and os.path.exists(python):
        cluster.PYTHON = os.environ["NPUOPS_SERVER_PYTHON"] = python


def code_cache():
    """The entries of PYTHONPATH that give a server's Python its cache."""
    return [f"{os.environ['NPUOPS_WARM_START']}/site"] if "NPUOPS_WARM_START" in os.environ else []


def warmed(environment):
    """The same, but its npuops and ansible-playbook start warm."""
    if "NPUOPS_WARM_START" not in environment:
        return environment
    path = f"{environment['NPUOPS_WARM_START']}/bin:{environment['PATH']}"
    python_path = filter(None, [environment.get("PYTHONPATH"), *code_cache()])
    return {**environment, "PATH": path, "PYTHONPATH": ":".join(python_path)}


def _has_pidfd():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True
