"""Runs the workflow Spread on servers over SSH, with real sshd and rsync. Only Ansible is left out."""

import json
import os
import pickle
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plugins.plugin_utils.jobs.declarations import read_jobs
from plugins.plugin_utils.orders import Answer
from plugins.plugin_utils.reports.summary import Result
from plugins.plugin_utils.workflows.spread import Spread
from plugins.plugin_utils.workflows.workflow import settings_for
from simulator import ssh
from tests.support.checkpoints import NOVEL, header_of
from tests.support.data import REPOSITORY
from tests.support.programs import program
from tests.support.workflows import UNREACHABLE, make_play

MODEL = "/srv/models/tiny"
_CARRY_OUT = (
    "import json, sys; from plugins.module_utils.orders.call import carry_out; "
    "print(json.dumps(carry_out(json.load(sys.stdin))))"
)


def write_weights(directory, megabytes=1, seed=0):
    """A whole model of two shards, whose bytes do not compress."""
    directory.mkdir(parents=True)
    (directory / "config.json").write_text(json.dumps(NOVEL))
    for number in (1, 2):
        header, size = header_of({f"model.layers.{number}.mlp.up_proj.weight": ("BF16", [250 * megabytes, 1000])})
        content = header + random.Random(seed + number).randbytes(size)
        (directory / f"model-0000{number}-of-00002.safetensors").write_bytes(content)


def contents(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_spread(play, ask, before=lambda step: None):
    """`before` sees each round first. If it returns true, the controller dies there."""
    workflow = Spread(play, read_jobs(play.variables, play.select).jobs)
    step = workflow.advance({})
    with ThreadPoolExecutor(8) as pool:
        while not isinstance(step, Result):
            if before(step):
                return None
            answers = dict(zip(step.orders, pool.map(ask, step.orders, step.orders.values())))
            workflow = pickle.loads(pickle.dumps(workflow))
            step = workflow.advance(answers)
    return step


class Servers:
    """Each has a /srv of its own. The controller cannot reach those in `dead`."""

    def __init__(self, ssh_cluster, count, **job):
        program("rsync")
        jobs = {"chat": {"framework": "custom", "command": "sleep 600", "source": "node1", **job}}
        self.made = ssh_cluster({"hardware": "a2", "count": count}, ascend_jobs=jobs, ascend_state_dir="/srv/state")
        self.directory = self.made.directory / "cluster"
        self.names = [server.name for server in self.made.described.servers]
        self.dead = set()
        self.python = os.environ.get("NPUOPS_SERVER_PYTHON", "/usr/bin/python3")
        for name in self.names:
            self.shell(name, "mount -t tmpfs -o mode=755,size=512m tmpfs /srv")

    def shell(self, name, command, stdin=""):
        """As at the server's console: it needs no link."""
        spaces = f"/proc/{ssh.process_of(self.directory, name)}/ns"
        argv = ["nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net", f"--uts={spaces}/uts"]
        argv += [f"--pid={spaces}/pid_for_children", "sh", "-ec", command]
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def path(self, name, path=MODEL):
        return Path(f"/proc/{ssh.process_of(self.directory, name)}/root{path}")

    def spread(self, before=lambda step: None, **options):
        play = make_play(self.made, "start", ascend_root="/", **options)

        def ask(host, order):
            if host in self.dead:
                return UNREACHABLE
            request = {"order": order.name, "arguments": order.arguments, "sent": 0, **settings_for(play, host)}
            command = f"cd {REPOSITORY}; exec {self.python} -S -c '{_CARRY_OUT}'"
            return Answer(**json.loads(self.shell(host, command, json.dumps(request))))

        return run_spread(play, ask, before)

    def keys(self, name):
        path = self.path(name, "/run/home/root/.ssh/authorized_keys")
        return path.read_text() if path.exists() else ""

    def staged(self, name):
        return sum(map(len, contents(self.path(name, "/srv/models/.tiny.npuops-partial")).values()))

    def workers(self, name):
        found = []
        for process in filter(str.isdigit, os.listdir(self.path(name, "/proc"))):
            try:
                if b"\0npuops-copy\0" in self.path(name, f"/proc/{process}/cmdline").read_bytes():
                    found.append(process)
            except OSError:
                continue
        return found

    def assert_nothing_is_left(self):
        wait_until(lambda: not any(map(self.workers, self.names)))
        assert [name for name in self.names if "npuops" in self.keys(name)] == []


def wait_until(is_true):
    deadline = time.monotonic() + 120
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.05)
