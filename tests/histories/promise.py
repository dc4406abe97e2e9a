"""What a run promises, checked from the files on the servers alone. It imports nothing from plugins/."""

import json
import re
from dataclasses import dataclass

from tests.histories.worlds import HOST_IPS, HOSTS

USERS_SCRIPT = b"#!/bin/sh\n# My own.\n"
_NEEDED = ("hccl.json", "env.sh", "run.sh", "docker.sh", "cpu_binding.json", "job.json")


@dataclass(frozen=True)
class Snapshot:
    files: dict
    addresses: dict

    @classmethod
    def of(cls, world):
        return cls(world.all_files(), {host: world.addresses(host) for host in HOSTS})

    def table(self, host, job):
        """Each server's address and its NPUs' addresses, in rank order. None without a whole table."""
        try:
            servers = json.loads(self.files[host, job]["hccl.json"])["server_list"]
        except (KeyError, ValueError):
            return None
        return [
            (server["server_id"], {int(one["device_id"]): one["device_ip"] for one in server["device"]})
            for server in servers
        ]

    def env(self, host, job):
        """What env.sh exports. Empty if it would start nothing."""
        text = self.files.get((host, job), {}).get("env.sh", b"").decode()
        return dict(re.findall(r"(?m)^export (\w+)=(\S+)$", text)) if "export NODE_RANK=" in text else {}

    def npus(self, host, job):
        """The NPUs that the job would use if it were started here."""
        return {int(npu) for npu in self.env(host, job).get("ASCEND_RT_VISIBLE_DEVICES", "").split(",") if npu}

    def ports(self, host, job):
        env = self.env(host, job)
        return {env["MASTER_PORT"]} if env.get("NODE_RANK") == "0" else set()

    def disagreements(self, name, job, hosts):
        """How the files that exist on `hosts` differ from the declared job on today's hardware."""
        table = [(HOST_IPS[host], {npu: self.addresses[host][npu] for npu in job["devices"]}) for host in job["hosts"]]
        for host in hosts:
            if self.table(host, name) not in (None, table):
                yield f"{host} has the table {self.table(host, name)}, not {table}"
            expected = {
                "NODE_RANK": str(job["hosts"].index(host)),
                "NNODES": str(len(table)),
                "WORLD_SIZE": str(len(table) * len(job["devices"])),
                "MASTER_ADDR": table[0][0],
                "MASTER_PORT": str(job.get("env", {}).get("MASTER_PORT", 29500 + min(job["devices"]))),
                "ASCEND_RT_VISIBLE_DEVICES": ",".join(map(str, job["devices"])),
            }
            env = self.env(host, name)
            if env and {key: env[key] for key in expected} != expected:
                yield f"{host} has the variables {env}, not {expected}"


@dataclass(frozen=True)
class Run:
    """`reached` are the live servers within --limit. `running` maps a job to its NPUs on each server."""

    role: str
    reached: set
    selected: dict
    declared: dict
    running: dict
    outcome: object
    before: Snapshot
    after: Snapshot

    def warns(self, name, *words):
        return any(re.search(rf"job {name}\b[^\n]{{0,200}}{word}", self.outcome.text) for word in words)


def broken_promises(run, has_old_cache=False):
    """With the cache of a release that wrote no record, the servers outside --limit are unknown."""
    yield from _users_files_stay(run)
    yield from _running_jobs_are_left_alone(run)
    if not run.outcome.ok:
        return
    yield from _no_table_goes_stale_in_silence(run)
    for name, job in run.selected.items():
        if job.get("state") == "absent":
            yield from _job_is_removed(run, name)
        elif run.reached.isdisjoint(job["hosts"]):
            continue
        elif run.role == "bringup":
            yield from _job_can_start(run, name, job, has_old_cache)
            yield from _job_is_alone(run, name, job)
        elif run.role != "npu_network" and not run.warns(name, "not ready"):
            yield from run.after.disagreements(name, job, run.reached.intersection(job["hosts"]))


def _users_files_stay(run):
    for place, files in run.before.files.items():
        for name, content in files.items():
            if content == USERS_SCRIPT and run.after.files.get(place, {}).get(name) != content:
                yield f"the user's {name} in {place} was changed"


def _running_jobs_are_left_alone(run):
    for name, places in run.running.items():
        for host in run.reached.intersection(places):
            if any(run.after.addresses[host][npu] != run.before.addresses[host][npu] for npu in places[host]):
                yield f"addresses changed under {name} on {host}"
            if run.before.table(host, name) not in (None, run.after.table(host, name)):
                yield f"the table of {name} changed on {host}"
            for other in run.declared:
                gained = run.after.npus(host, other) - run.before.npus(host, other)
                if other != name and gained & places[host]:
                    yield f"{other} got NPUs of {name} on {host}"


def _no_table_goes_stale_in_silence(run):
    for host, name in run.after.files:
        own = dict(run.after.table(host, name) or ()).get(HOST_IPS[host], {})
        changed = [npu for npu in own if own[npu] == run.before.addresses[host][npu] != run.after.addresses[host][npu]]
        has_left = b"has left the job" in run.after.files[host, name].get("env.sh", b"")
        if not changed or has_left:
            continue
        is_declared = name in run.declared and run.declared[name].get("state") != "absent"
        if is_declared and run.role == "bringup" and host in run.declared[name]["hosts"]:
            yield f"the table of the declared job {name} went stale on {host}"
        elif not run.warns(name, "old addresses", "not in the job"):
            yield f"the table of {name} went stale on {host} with no warning"


def _job_is_removed(run, name):
    if run.role == "npu_network":
        return
    for host in run.reached:
        for file, content in run.after.files.get((host, name), {}).items():
            # Nothing is left to show that a damaged file was ours.
            if content not in (USERS_SCRIPT, b"damaged"):
                yield f"{file} of {name} is still on {host}"


def _job_can_start(run, name, job, has_old_cache):
    members = run.reached.intersection(job["hosts"])
    for host in members:
        if not (run.after.files[host, name].keys() >= set(_NEEDED) and run.after.table(host, name)):
            yield f"{name} lacks files on {host}"
        if not run.after.env(host, name):
            yield f"{name} cannot start on {host}"
    yield from run.after.disagreements(name, job, members if has_old_cache else job["hosts"])
    for host in run.reached - members:
        if run.after.env(host, name):
            yield f"{host} has left {name}, and can still join it"


def _job_is_alone(run, name, job):
    for host in run.reached.intersection(job["hosts"]):
        rivals = {other for other, one in run.declared.items() if one.get("state") != "absent"}
        rivals.update(other for other, places in run.running.items() if host in places)
        for other in rivals - {name}:
            if run.after.npus(host, name) & run.after.npus(host, other):
                yield f"{name} and {other} share NPUs on {host}"
            if run.after.ports(host, name) & run.after.ports(host, other):
                yield f"{name} and {other} share a port on {host}"
