"""Four small servers with a past, run through the planner alone or through real Ansible. Both keep real files."""

import json
import os
import re
from dataclasses import dataclass, replace

import yaml

from benchmarks.facts import servers_of
from plugins.module_utils.facts import Cpus, NumaNode, Process
from plugins.module_utils.host import Host
from plugins.module_utils.job_directories import job_directories
from plugins.module_utils.network.ports import Port
from plugins.plugin_utils.check.drift import check_drift
from plugins.plugin_utils.cluster import Server
from plugins.plugin_utils.deployment import read_deployment
from plugins.plugin_utils.plan.plan import PARTS
from plugins.plugin_utils.plan.records import digests_after
from simulator import npu_smi
from simulator.ports import STATE
from tests.support.clusters import Cluster
from tests.support.plans import plan

HOSTS = ("node1", "node2", "node3", "node4")
NPUS = (0, 1, 2, 3)
HOST_IPS = {host: f"10.0.0.{number}" for number, host in enumerate(HOSTS, 11)}
_ENTRY = {"hardware": "a2", "visible": list(NPUS), "count": len(HOSTS)}
# What each role runs, where that is not only the part of its name.
_ROLE_PARTS = {"bringup": PARTS, "launch": ("rank_table", "launch")}
# What env.sh has gained since the release that wrote no record.
_SINCE_RELEASE = re.compile(r"(?m)^\n# (Undo the env\.sh|Save the values|Save this job's values).*\n(.+\n)+")


@dataclass(frozen=True)
class Outcome:
    ok: bool
    text: str


class World:
    """`jobs` is ascend_jobs, and `variables` the group's others. `busy` holds the NPUs that have processes."""

    def __init__(self):
        self.jobs = {}
        self.variables = {}
        self.dead = set()
        self.busy = {host: set() for host in HOSTS}

    def files(self, host, job):
        directory = self.config_dir(host) / job
        return {path.name: path.read_bytes() for path in directory.iterdir()} if directory.exists() else {}

    def job_names(self, host):
        return sorted(os.listdir(self.config_dir(host))) if self.config_dir(host).exists() else []

    def all_files(self):
        return {(host, job): self.files(host, job) for host in HOSTS for job in self.job_names(host)}

    def as_released(self):
        """Turns every directory into one of the release that wrote no record."""
        for host in HOSTS:
            for path in self.config_dir(host).glob("*/job.json"):
                path.unlink()
            for path in self.config_dir(host).glob("*/env.sh"):
                path.write_text(_SINCE_RELEASE.sub("", path.read_text()))


class PlannedWorld(World):
    """Carries plans out itself. `cache` is the fact cache. A server in `full_disks` takes one file of each job."""

    def __init__(self, directory):
        super().__init__()
        self._directory = directory
        self._facts = {name: _with_cpus(server.facts) for name, server in _SIMULATED.items()}
        self._addresses = {
            host: {one.physical_id: f"{one.ip}/16" for one in self._facts[host].devices} for host in HOSTS
        }
        self.cache = {}
        self.full_disks = set()
        self.planned = None
        for host in HOSTS:
            (directory / host).mkdir()

    def config_dir(self, host):
        return self._directory / host / "etc/npuops"

    def addresses(self, host):
        return {npu: address.partition("/")[0] for npu, address in self._addresses[host].items()}

    def change_host_address(self, host, address):
        self._facts[host] = replace(self._facts[host], host_ip=address)

    def as_released(self):
        super().as_released()
        self.cache = {host: (facts, None) for host, (facts, _digests) in self.cache.items()}

    def run(self, role="bringup", limit=HOSTS, only=()):
        servers = self._discover(limit, only)
        self.planned = plan(servers, parts=_ROLE_PARTS.get(role, [role]))
        for host, network in self.planned.made.networks.items():
            self._addresses[host].update(network.new_addresses)
        digests = {}
        for host in set(limit) - self.dead:
            digests[host] = {job: deployment.digests() for job, deployment in servers[host].deployed.items()}
        failed = False
        for job in self.planned.made.jobs:
            for host, files in {**job.files, **job.leaving}.items():
                after = digests_after(job, files, servers[host])
                is_written = self._write(servers[host], job.name, files)
                digests[host][job.name] = after if is_written else dict.fromkeys(after, "")
                failed |= not is_written
        self.cache.update({host: (self._live_facts(host), own) for host, own in digests.items()})
        return Outcome(not failed and not self.planned.errors, self.planned.text)

    def drift(self, limit=HOSTS):
        """What check says of the files."""
        servers = self._discover(limit, ())
        return list(check_drift(plan(servers, parts=PARTS, protect_running_jobs=False).made, servers))

    def _write(self, server, job, files):
        existing = server.deployment(job).files
        differing = [file for file in files if not file.is_like(existing.get(file.name))]
        taken = differing[:1] if server.name in self.full_disks else differing
        directory = self.config_dir(server.name) / job
        for file in taken:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / file.name).unlink(missing_ok=True)
            if file.content is not None:
                (directory / file.name).write_bytes(file.content)
                (directory / file.name).chmod(int(file.mode, 8))
        return taken == differing

    def _discover(self, limit, only):
        variables = {
            "ascend_config_dir": "/etc/npuops",
            "ascend_jobs": self.jobs,
            "ascend_only_jobs": list(only) or "*",
        }
        servers = {}
        for host in HOSTS:
            if host not in limit:
                facts, digests = self.cache.get(host, (None, None))
                server = Server(host, facts, "The server has no cached facts.", in_run=False, cached_digests=digests)
            elif host in self.dead:
                server = Server(host, None, "The server is unreachable.")
            else:
                server = self._live_server(host)
            servers[host] = replace(server, variables={**variables, **self.variables})
        return servers

    def _live_server(self, host):
        host_ip = self._facts[host].host_ip
        found = job_directories(Host(str(self._directory / host)), "/etc/npuops", host_ip, os.geteuid())
        deployed = {job: read_deployment(one, host_ip) for job, one in json.loads(json.dumps(found)).items()}
        ports = {npu: Port({"address": one}, {"address": one}) for npu, one in self._addresses[host].items()}
        return Server(host, self._live_facts(host), deployed=deployed, ports=ports, saved_addresses={})

    def _live_facts(self, host):
        addresses = self.addresses(host)
        devices = []
        for device in self._facts[host].devices:
            processes = (Process(9, "python", 1),) if device.physical_id in self.busy[host] else ()
            devices.append(replace(device, ip=addresses[device.physical_id], processes=processes))
        return replace(self._facts[host], devices=tuple(devices))


class AnsibleWorld(World):
    """Embedded simulated servers, and ansible-playbook with a fact cache."""

    def __init__(self, directory):
        super().__init__()
        self.cluster = Cluster(directory, [_ENTRY], {})
        self.cluster.use_fact_cache()
        self._inventory = self.cluster.inventory.read_text()

    def config_dir(self, host):
        return self.cluster.root(host) / "etc/npuops"

    def addresses(self, host):
        conf = (self.cluster.root(host) / "etc/hccn.conf").read_text()
        return {int(npu): address for npu, address in re.findall(r"(?m)^address_(\d+)=(\S+)", conf)}

    def run(self, role="bringup", limit=HOSTS, only=()):
        self.cluster.inventory.write_text(self._inventory)
        for host in self.dead:
            self.cluster.cut_off(host)
        for server in self.cluster.described.servers:
            processes = {npu: [{"pid": 9, "name": "python", "memory_mb": 1}] for npu in self.busy[server.name]}
            status, text = npu_smi.replies(replace(server, processes=processes))["info"]
            (self.cluster.root(server.name) / STATE / "replies/npu-smi info").write_text(f"{status}\n{text}\n")
        variables = {"ascend_jobs": self.jobs, "ascend_only_jobs": list(only) or "*", **self.variables}
        play = {"hosts": "ascend", "gather_facts": False, "vars": variables, "roles": [f"npuops.ascend.{role}"]}
        (self.cluster.directory / "play.yml").write_text(yaml.safe_dump([play], sort_keys=False))
        run = self.cluster.ansible("ansible-playbook", "-i", self.cluster.inventory, "play.yml", "-l", ",".join(limit))
        return Outcome(run.status == 0, " ".join(run.output.split()))


def _with_cpus(facts):
    devices = tuple(replace(device, numa_node=0, memory_total_mb=65536, memory_used_mb=0) for device in facts.devices)
    cpus = Cpus("aarch64", "0-15", (), ("0-15",))
    return replace(facts, devices=devices, cpus=cpus, numa_nodes=(NumaNode(0, "0-15", (10,)),), pci_npus=())


_SIMULATED = servers_of([_ENTRY])
