"""Builds a scenario's simulated cluster, and runs the playbooks of a given checkout on it.

The recorder and the tests share this, so both see a cluster in the same way. It imports nothing from the checkout.

A scenario is a description for the simulator (`servers` and `vars`), and:

    playbooks           the playbooks that write its files, in order
    controller_files    texts by path, such as a model's config
    server_programs     paths at which every server gets a program that does nothing
"""

import json
import os
import re
import stat
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.warm_start import warmed

SCENARIOS = Path(__file__).with_name("scenarios")
CONTROLLER = "controller"

_COLLECTION_PARTS = ("galaxy.yml", "meta", "playbooks", "plugins", "roles", "schemas", "templates")
_SIMULATOR_STATE = "usr/local/simulator"
_HCCN_TOOL = "usr/local/Ascend/driver/tools/hccn_tool"
# Backups have the time in their names, and no later run reads logs, locks or a build's own tools.
_TRANSIENT = re.compile(
    r".*(~|(?<!/console)\.log|lock|(?<![^/])run(/npuops-link-drops\.json)?|/last-build/(guard.*|cann-logs))"
)


@dataclass(frozen=True)
class Entry:
    """A file, or a directory if `text` is None."""

    mode: str
    text: "str | None"


@dataclass(frozen=True)
class Run:
    status: int
    output: str

    @property
    def changed(self):
        counts = re.findall(r" changed=(\d+) ", self.output.partition("PLAY RECAP")[2])
        assert counts, self.output
        return any(count != "0" for count in counts)


def read_scenario(name):
    return yaml.safe_load((SCENARIOS / f"{name}.yml").read_text(encoding="utf-8"))


def _server_python():
    return os.environ.get("NPUOPS_SERVER_PYTHON") or os.path.realpath(sys.executable)


def write_file(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(mode)


class Controller:
    """Ansible in an empty directory, with the checkout as its only collection and a jsonfile fact cache."""

    def __init__(self, checkout, directory):
        self.checkout = checkout
        self.directory = directory.resolve()
        collection = self.directory / "collections/ansible_collections/npuops/ascend"
        collection.mkdir(parents=True)
        for name in _COLLECTION_PARTS:
            (collection / name).symlink_to(checkout / name)

    def ansible(self, program, *arguments, stderr=subprocess.STDOUT):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
        for name in ("POD_IP", "HOST_IP", "KUBERNETES_SERVICE_HOST"):
            environment.pop(name, None)
        environment.update(
            ANSIBLE_COLLECTIONS_PATH=str(self.directory / "collections"),
            ANSIBLE_HOME=str(self.directory / "home"),
            ANSIBLE_CACHE_PLUGIN="jsonfile",
            ANSIBLE_CACHE_PLUGIN_CONNECTION=str(self.directory / "cache"),
            ANSIBLE_NOCOLOR="1",
            ANSIBLE_PIPELINING="1",
        )
        programs = Path(os.environ.get("NPUOPS_ANSIBLE_BIN", Path(sys.executable).parent)).absolute()
        done = subprocess.run(
            [program, *arguments],
            cwd=self.directory,
            env=warmed({**environment, "PATH": f"{programs}:{environment['PATH']}"}, self.directory),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            timeout=600,
            umask=0o022,
        )
        assert "Traceback" not in done.stdout, done.stdout
        return Run(done.returncode, done.stdout)


class Cluster(Controller):
    """A scenario's embedded servers, as they are before any playbook has run."""

    def __init__(self, checkout, directory, scenario):
        super().__init__(checkout, directory)
        self.scenario = scenario
        description = self.directory / "cluster.yml"
        write_file(description, yaml.safe_dump({key: scenario[key] for key in ("servers", "vars")}, sort_keys=False))
        build = [sys.executable, "-m", "simulator", "build", description, self.directory / "cluster"]
        subprocess.run(build, cwd=checkout, check=True, stdout=subprocess.DEVNULL, umask=0o022)
        self.hosts = sorted(path.name for path in (self.directory / "cluster/servers").iterdir())
        for name, text in scenario.get("controller_files", {}).items():
            write_file(self.directory / name, text)
        for host in self.hosts:
            for name in scenario.get("server_programs", []):
                write_file(self.root(host) / name, "#!/bin/sh\n", 0o755)
        self._untouched = self.entries()

    def root(self, host):
        return self.directory / "ascend-out" if host == CONTROLLER else self.directory / "cluster/servers" / host

    def run(self, *playbooks, options=()):
        names = [f"npuops.ascend.{name}" for name in playbooks]
        return self.ansible("ansible-playbook", "-i", "cluster/inventory.yml", *names, *options)

    def written(self):
        """What is new or different on the servers and in the controller's output, by `HOST/PATH`; no reports."""
        written = {}
        for name, entry in self.entries().items():
            is_from_check = name.startswith((f"{CONTROLLER}/report.", f"{CONTROLLER}/fleet.csv"))
            if entry != self._untouched.get(name) and not is_from_check:
                written[name] = entry
        return written

    def set_calls(self):
        """Each server's `hccn_tool -s` calls. NPUs are set side by side, so only one NPU's calls have an order."""
        calls = {}
        for host in self.hosts:
            log = (self.root(host) / _SIMULATOR_STATE / "calls.log").read_text().splitlines()
            sets = [call for call in log if " -s " in call]
            if sets:
                calls[host] = sorted(sets, key=lambda call: int(call.split()[2]))
        return calls

    def report(self):
        return json.loads(self._portable((self.root(CONTROLLER) / "report.json").read_text(encoding="utf-8")))

    def cached_facts(self):
        """Read by Ansible, since the cache's layout depends on its version."""
        line = "FACTS {{ inventory_hostname }} {{ ansible_facts.ascend | to_json | b64encode }}"
        answers = re.findall(r'"FACTS (\w+) ([\w+/=]+)"', self._play({"debug": {"msg": line}}).output)
        return {host: json.loads(self._portable(b64decode(text).decode())) for host, text in sorted(answers)}

    def cache_facts(self, facts):
        task = {"set_fact": {"ascend": "{{ stored[inventory_hostname] }}", "cacheable": True}}
        self._play({**task, "vars": {"stored": facts}})

    def restore(self, entries, set_calls):
        """Brings the servers and the controller's output to a recorded state, without running a playbook."""
        for host, calls in set_calls.items():
            for call in calls:
                subprocess.run([self.root(host) / _HCCN_TOOL, *call.split()[1:]], check=True, capture_output=True)
        # In reverse, so that a directory gets its mode after its files.
        for name, entry in sorted(entries.items(), reverse=True):
            host, _slash, relative = name.partition("/")
            path = self.root(host) / relative
            if entry.text is None:
                path.mkdir(parents=True, exist_ok=True)
                path.chmod(int(entry.mode, 8))
            else:
                write_file(path, self._local(entry.text), int(entry.mode, 8))

    def _play(self, task):
        play = {"hosts": "ascend", "gather_facts": False, "tasks": [task]}
        write_file(self.directory / "play.yml", json.dumps([play]))
        run = self.ansible("ansible-playbook", "-i", "cluster/inventory.yml", "play.yml")
        assert run.status == 0, run.output
        return run

    def _portable(self, text):
        return text.replace(str(self.directory), "@CLUSTER@").replace(_server_python(), "@PYTHON@")

    def _local(self, text):
        return text.replace("@CLUSTER@", str(self.directory)).replace("@PYTHON@", _server_python())

    def entries(self):
        entries = {}
        for host in (*self.hosts, CONTROLLER):
            for path in self.root(host).rglob("*"):
                relative = path.relative_to(self.root(host)).as_posix()
                if relative.startswith(_SIMULATOR_STATE) or _TRANSIENT.fullmatch(relative):
                    continue
                text = None if path.is_dir() else self._portable(path.read_bytes().decode())
                if relative == "etc/hccn.conf":
                    # hccn_tool appends, and the NPUs are set side by side.
                    text = "".join(sorted(text.splitlines(keepends=True)))
                entries[f"{host}/{relative}"] = Entry(f"{stat.S_IMODE(path.stat().st_mode):04o}", text)
        return entries
