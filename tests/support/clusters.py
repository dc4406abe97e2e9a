"""An embedded simulated cluster, to be driven through Ansible or straight through the planner."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from plugins.module_utils.discovery import gather
from plugins.module_utils.host import Host
from plugins.module_utils.server_state import read_server_state
from plugins.plugin_utils.cluster import Server
from plugins.plugin_utils.plan.discovery_request import discovery_request
from plugins.plugin_utils.plan.plan import FILE_PARTS
from plugins.plugin_utils.workflows.discovery import discovered_server
from simulator.cluster import build_embedded, server_root
from simulator.description import read_cluster
from simulator.tree import calls
from tests.support.command import link_collection, write_command
from tests.support.plans import plan
from tests.support.warm_start import warmed


@dataclass
class Run:
    status: int
    output: str

    def __contains__(self, text):
        """Ansible wraps its warnings."""
        return text in " ".join(self.output.split())

    @property
    def changed(self):
        recap = self.output.partition("PLAY RECAP")[2]
        assert "changed=" in recap
        return recap.count("changed=") != recap.count("changed=0 ")


class Cluster:
    def __init__(self, directory, servers, variables, build=build_embedded):
        self.directory = directory
        self.variables = variables
        self.described = read_cluster({"servers": list(servers), "vars": variables})
        self.inventory = build(self.described, directory / "cluster")
        self.environment = {}

    def root(self, name="node1"):
        return server_root(self.directory / "cluster", name)

    def calls(self, name="node1"):
        return calls(self.root(name))

    def host(self, name="node1"):
        return Host(str(self.root(name)))

    def sets(self, name="node1"):
        return [call for call in self.calls(name) if " -s " in call]

    def facts(self, name="node1", subsets=("all",), timeout=30, host_ip=None, **environ):
        return gather(Host(str(self.root(name)), timeout, {"PATH": os.environ["PATH"], **environ}), subsets, host_ip)

    def servers(self, parts=("rank_table",), inspect=False):
        """What the planner gets from discovery, without Ansible."""
        servers = {}
        for one in self.described.servers:
            variables = {
                "ascend_config_dir": "/etc/npuops",
                "ascend_log_dir": "/var/log/npuops",
                **self.variables,
                **one.vars,
            }
            server = Server(one.name, None, "The server is unreachable.")
            if not one.unreachable:
                options = {
                    "host_ip": variables.get("ascend_host_ip") if inspect else None,
                    "config_dir": "/etc/npuops",
                    "log_dir": "/var/log/npuops",
                    "ask_tls": variables.get("ascend_ask_tls"),
                }
                options.update(discovery_request(parts, variables, inspect))
                answer = read_server_state(self.host(one.name), options, os.geteuid())
                server = discovered_server(one.name, json.loads(json.dumps(answer)))
            servers[one.name] = replace(server, variables=variables)
        return servers

    def plan(self, *parts, **options):
        return plan(self.servers(parts or ["rank_table"]), parts=parts or ["rank_table"], **options)

    def write(self, *parts):
        """Plans, and puts the jobs' files on the servers."""
        planned = self.plan(*(parts or FILE_PARTS))
        assert planned.errors == []
        for job in planned.jobs.values():
            for name, file in ((name, file) for name, files in job.files.items() for file in files):
                path = self.file(name, job.name, file.name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
                path.chmod(int(file.mode, 8))
        return planned

    def file(self, name="node1", job="default", file="hccl.json"):
        return self.root(name) / "etc" / "npuops" / job / file

    def table(self, name="node1", job="default"):
        return json.loads(self.file(name, job).read_text())

    def start_on(self, name, command):
        """Starts a shell command on a server that runs over SSH."""
        address = next(one.host_ip for one in self.described.servers if one.name == name)
        argv = [self.directory / "cluster/ssh", f"root@{address}", command]
        return subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def change_host(self, name, **variables):
        inventory = yaml.safe_load(self.inventory.read_text())
        inventory["ascend"]["hosts"][name].update(variables)
        self.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def cut_off(self, name):
        self.change_host(name, ansible_connection="ssh", ansible_ssh_common_args="-F /dev/null -o ProxyCommand=false")

    def use_fact_cache(self):
        self.environment.update(
            ANSIBLE_CACHE_PLUGIN="jsonfile", ANSIBLE_CACHE_PLUGIN_CONNECTION=str(self.directory / "c")
        )

    def bringup(self, *arguments, playbook="bringup", **variables):
        extra = ["-e", json.dumps(variables)] if variables else []
        return self.ansible("ansible-playbook", "-i", self.inventory, f"npuops.ascend.{playbook}", *arguments, *extra)

    def play(self, tasks, *arguments, **keywords):
        """Runs tasks on the servers. `results` then holds what node1 registered under that name."""
        saved = {"copy": {"content": "{{ results | to_json }}", "dest": str(self.directory / "results.json")}}
        keep = {**saved, "when": "results is defined and inventory_hostname == 'node1'", "check_mode": False}
        play = {
            "hosts": "ascend",
            "gather_facts": False,
            "tasks": [*tasks, {**keep, "changed_when": False, "diff": False}],
        }
        (self.directory / "play.yml").write_text(yaml.safe_dump([{**play, **keywords}], sort_keys=False))
        (self.directory / "results.json").unlink(missing_ok=True)
        return self.ansible("ansible-playbook", "-i", self.inventory, "play.yml", *arguments)

    @property
    def results(self):
        return json.loads((self.directory / "results.json").read_text())

    def module(self, name, cases, *arguments):
        """Calls one of our modules on node1 with each set of options, and returns the results."""
        task = {f"npuops.ascend.{name}": "{{ item }}", "loop": [{"root": str(self.root()), **one} for one in cases]}
        run = self.play([{**task, "register": "results", "ignore_errors": True}], *arguments, hosts="node1")
        assert run.status == 0
        return self.results["results"]

    def npuops(self, *arguments):
        return self.ansible("npuops", *arguments, "-i", self.inventory)

    def command_environment(self):
        """That of a user who has Ansible, the collection and the command npuops."""
        if not (self.directory / "command").exists():
            write_command(self.directory / "command/npuops")
        ansible = Path(os.environ.get("NPUOPS_ANSIBLE_BIN", Path(sys.executable).parent)).absolute()
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            "ANSIBLE_COLLECTIONS_PATH": str(self._collections()),
            "ANSIBLE_HOME": str(self.directory / "home"),
            "ANSIBLE_REMOTE_TMP": str(self.directory / "home" / "remote"),
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_PIPELINING": "1",
            **self.environment,
        }
        return {**environment, "PATH": f"{self.directory}/command:{ansible}:{environment['PATH']}"}

    def ansible(self, program, *arguments):
        done = subprocess.run(
            [program, *arguments],
            cwd=self.directory,
            env=warmed(self.command_environment(), self.directory),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        print(done.stdout)
        # A failed start quotes the job's last lines, indented, and the job may have a traceback of its own.
        assert "Traceback" not in re.sub(r'(?m)^ +"  .*', "", done.stdout)
        assert "DEPRECATION WARNING" not in done.stdout
        return Run(done.returncode, done.stdout)

    def _collections(self):
        return link_collection(self.directory / "collections")
