"""Three servers over SSH that are about to move from one set-up to another, and what can be seen of them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from simulator import ssh
from simulator.ports import STATE
from tests.support.clusters import Cluster
from tests.support.warm_start import start_over_ssh

NAMES = ("node1", "node2", "node3")
JOBS = {"train": {"devices": "0-5"}, "side": {"hosts": ["node2", "node3"], "devices": "6-7"}}
OLD = {"ascend_network": {"subnet": "10.20.0.0/16"}}
# Its env.sh takes two pages of a disk, and the other files one.
NEW = {"ascend_network": {"subnet": "10.30.0.0/16", "gateway": "10.30.0.1"}, "ascend_env": {"FILLING": "x" * 4096}}
# With the addresses that OLD gives, so that it has one result wherever it starts from.
_SERVERS = [
    {"hardware": "a2", "prefix": 16, "addresses": {npu: f"10.20.0.{8 * slot + npu + 1}" for npu in range(8)}}
    for slot in range(len(NAMES))
]
_INTERRUPTER = "usr/local/interrupter"
_VARIABLES = {"ascend_jobs": JOBS, "ascend_tool_timeout": 5, "ansible_python_interpreter": f"/{_INTERRUPTER}/python"}
# The servers share the machine's /tmp, so each gets a TMPDIR of its own.
_PYTHON = f'#!/bin/sh\nTMPDIR=/run/tmp PYTHONPATH=/{_INTERRUPTER} exec /usr/bin/python3 -B "$@"\n'


class Bed(Cluster):
    def __init__(self, directory):
        super().__init__(directory, _SERVERS, _VARIABLES, start_over_ssh)
        for name in NAMES:
            (self.root(name) / _INTERRUPTER).mkdir()
            shutil.copy(Path(__file__).with_name("interrupter.py"), self.root(name) / _INTERRUPTER / "sitecustomize.py")
            (self.root(name) / _INTERRUPTER / "python").write_text(_PYTHON)
            self.shell(name, f"mkdir /run/tmp; chmod +x /{_INTERRUPTER}/python")

    def shell(self, name, command):
        """As at the server's console: it needs no link."""
        pid = ssh.process_of(self.directory / "cluster", name)
        subprocess.run(["nsenter", "-t", str(pid), "--mount", "--net", "sh", "-ec", command], check=True)

    def seen(self, name, path):
        """A path as the server sees it, with its own mounts."""
        return Path(f"/proc/{ssh.process_of(self.directory / 'cluster', name)}/root{path}")

    def order(self, name, **order):
        (self.root(name) / _INTERRUPTER / "order.json").write_text(json.dumps(order))

    def struck(self, name):
        return (self.root(name) / _INTERRUPTER / "struck").exists()

    def withdraw(self, name):
        (self.root(name) / _INTERRUPTER / "order.json").unlink(missing_ok=True)

    def reply_file(self, name, call):
        return self.root(name) / STATE / "faults" / call

    def files(self):
        """Each file of the jobs, by server, job and name: its bytes, mode and owner, or a link's target."""
        return {
            (name, path.parent.name, path.name): os.readlink(path)
            if path.is_symlink()
            else (path.read_bytes(), path.stat().st_mode, path.stat().st_uid)
            for name in NAMES
            for path in self.seen(name, "/etc/npuops").glob("*/*")
        }

    def restore(self, files):
        for (name, job, file), (content, mode, uid) in files.items():
            path = self.seen(name, f"/etc/npuops/{job}/{file}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
            os.chown(path, uid, uid)

    def network(self):
        """Each NPU's live address, and each line of hccn.conf."""
        return {
            name: (
                [device.ip for device in self.facts(name, ["network"]).devices],
                sorted(self.seen(name, "/etc/hccn.conf").read_text().splitlines()),
            )
            for name in NAMES
        }

    def temporary_files(self):
        """Ours, and those in the places where Ansible keeps its own."""
        ours = [path for name in NAMES for path in self.seen(name, "/etc").glob("*.npuops-tmp")]
        ours += [*(key for key in self.files() if key[2].endswith(".npuops-tmp")), *self.directory.glob("*/*/*-tmp")]
        places = [self.seen(name, place) for name in NAMES for place in ("/run/tmp", "/run/home/operator/.ansible/tmp")]
        return ours, [path.name for place in (*places, self.directory / "home/tmp") for path in place.glob("*")]

    def processes(self, names=NAMES):
        """All but sshd, which keeps a session open for as long as its client may come back."""
        found = []
        for path in (path for name in names for path in self.seen(name, "/proc").glob("[0-9]*/cmdline")):
            try:
                found.append(path.read_text().replace("\0", " "))
            except OSError:
                continue
        return [command for command in found if command and "sshd" not in command]
