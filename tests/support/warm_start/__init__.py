"""Most of a small run is the start-up of ansible-playbook and its modules. So each is forked from a loaded one.

The untouched command runs in the demo, the packaging tests and the matrix, in a test that has a terminal or its own
settings or code, and everywhere with NPUOPS_COLD_START=1.
"""

import compileall
import os
import shlex
import shutil
import sys
from pathlib import Path

from simulator import cluster, ssh
from tests.support.command import link_collection, write_command
from tests.support.data import REPOSITORY
from tests.support.warm_start.forks import PER_RUN

_DIRECTORY = "NPUOPS_WARM_START"
_VERSION = "python{}.{}".format(*sys.version_info)


def set_up(directory):
    """Fills a directory that lasts as long as this process."""
    if os.environ.get("NPUOPS_COLD_START") or os.environ.get("NPUOPS_ANSIBLE_BIN") or not _has_pidfd():
        return
    for path in Path(__file__).parent.glob("[a-z]*.py"):
        compileall.compile_file(shutil.copy(path, directory), quiet=1)
    (directory / "code").mkdir()
    (directory / "owner").write_text(str(os.getpid()))
    link_collection(directory / "collections")
    write_command(directory / "bin/npuops")
    code = f"import sys; sys.path.append({str(directory)!r}); import playbook_client; playbook_client.main()"
    words = [sys.executable, "-ISc", code, str(Path(sys.executable).with_name("ansible-playbook"))]
    (directory / "bin/ansible-playbook").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (directory / "bin/ansible-playbook").chmod(0o755)
    os.environ[_DIRECTORY] = str(directory)
    # The system's Python has few packages in its site, so it starts sooner.
    if "NPUOPS_SERVER_PYTHON" not in os.environ and os.path.exists(f"/usr/bin/{_VERSION}"):
        cluster.PYTHON = os.environ["NPUOPS_SERVER_PYTHON"] = f"/usr/bin/{_VERSION}"


def with_warm_programs(environment):
    if _DIRECTORY not in environment:
        return environment
    directory = environment[_DIRECTORY]
    python_path = ":".join(filter(None, [environment.get("PYTHONPATH"), directory]))
    return {**environment, "PATH": f"{directory}/bin:{environment['PATH']}", "PYTHONPATH": python_path}


def warmed(environment, directory):
    """For a run in a test's directory. It stays cold if it has settings or code of its own."""
    settings = [
        value for name, value in environment.items() if name.startswith(("ANSIBLE_", "PYTHON")) and name not in PER_RUN
    ]
    own_files = [path for name in ("ansible.cfg", "library") for path in directory.glob(name)]
    plugins = {
        (collection / "plugins").resolve()
        for path in environment["ANSIBLE_COLLECTIONS_PATH"].split(":")
        for collection in Path(path).glob("ansible_collections/*/*")
    }
    if own_files or plugins != {REPOSITORY / "plugins"} or any(str(directory) in value for value in settings):
        return environment
    return with_warm_programs(environment)


def start_over_ssh(described, directory):
    """`ssh.start`. These servers have their own namespaces, so they get only the cache of compiled code."""
    inventory = ssh.start(described, directory)
    for server in described.servers if _DIRECTORY in os.environ else ():
        site = cluster.server_root(directory, server.name) / f"usr/local/lib/{_VERSION}/dist-packages"
        site.mkdir(parents=True)
        (site / "usercustomize.py").symlink_to(f"{os.environ[_DIRECTORY]}/usercustomize.py")
    return inventory


def _has_pidfd():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True
