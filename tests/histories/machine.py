"""A state machine of what operators do to a cluster, and of what happens to it. Every run is held to its promises."""

import copy
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.histories.promise import USERS_SCRIPT, Run, Snapshot, broken_promises
from tests.histories.worlds import HOST_IPS, HOSTS, AnsibleWorld, PlannedWorld

NAMES = st.sampled_from(["a", "b", "c"])
HOST = st.sampled_from(HOSTS)
HOST_LISTS = st.builds(lambda hosts, count: hosts[:count], st.permutations(HOSTS).map(list), st.sampled_from([2, 3, 1]))
DEVICES = st.sampled_from([[0, 1], [2, 3], [0, 1], [2, 3], [0], [0, 1, 2, 3]])
FILES = st.sampled_from(["hccl.json", "env.sh", "run.sh", "job.json", "cpu_binding.json"])
ROLES = st.sampled_from(["bringup"] * 8 + ["rank_table", "launch", "cpu_binding", "npu_network"])
RUNS = st.tuples(ROLES, st.one_of(HOST_LISTS, st.just(HOSTS)), st.one_of(st.none(), st.none(), NAMES))
MAYBE_RUN = st.one_of(RUNS, st.none(), RUNS)
# How many histories and runs there were, by role and outcome.
COUNTS = Counter()


class History(RuleBasedStateMachine):
    """Most steps end with a run, since few random histories would otherwise have one at the right moment."""

    world_class = PlannedWorld

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="npuops-history-"))
        self.world = self.world_class(self.directory)
        self.running = {}
        # The jobs whose processes have come up only on their first server.
        self.starting = set()
        # By server and NPU, the job whose files were last given it.
        self.last_job = {}
        self.has_old_cache = False
        COUNTS["histories"] += 1

    @initialize(
        hosts=HOST_LISTS,
        other_hosts=HOST_LISTS,
        as_released=st.sampled_from([False, False, True]),
        started=st.dictionaries(NAMES, st.booleans()),
    )
    def deploy(self, hosts, other_hosts, as_released, started):
        self.world.jobs = {"a": {"hosts": hosts, "devices": [0, 1]}, "b": {"hosts": other_hosts, "devices": [2, 3]}}
        assert self.run(("bringup", HOSTS, None)).ok
        if as_released:
            self.world.as_released()
            self.has_old_cache = True
        for name, slowly in started.items():
            self.start_or_stop(name, slowly)

    @rule(name=NAMES, hosts=HOST_LISTS, devices=DEVICES, then=MAYBE_RUN)
    def declare(self, name, hosts, devices, then):
        self.world.jobs[name] = {"hosts": hosts, "devices": devices}
        self.run(then)

    @rule(name=NAMES, then=MAYBE_RUN)
    def reorder(self, name, then):
        self.world.jobs.get(name, {}).get("hosts", []).reverse()
        self.run(then)

    @rule(name=NAMES, spare=HOST, old_dies=st.booleans(), then=MAYBE_RUN)
    def swap(self, name, spare, old_dies, then):
        hosts = self.world.jobs.get(name, {}).get("hosts")
        if hosts and spare not in hosts:
            if old_dies:
                self.kill_server(hosts[-1])
            hosts[-1] = spare
        self.run(then)

    @rule(old=NAMES, new=NAMES, remove=st.booleans(), then=MAYBE_RUN)
    def rename(self, old, new, remove, then):
        if old in self.world.jobs:
            job = self.world.jobs.pop(old)
            if remove:
                self.world.jobs[old] = {"state": "absent"}
            self.world.jobs[new] = job
        self.run(then)

    @precondition(lambda self: len(self.world.jobs) > 1)
    @rule(name=NAMES, remove=st.booleans(), then=MAYBE_RUN)
    def drop(self, name, remove, then):
        self.world.jobs.pop(name, None)
        if remove:
            self.world.jobs[name] = {"state": "absent"}
        self.run(then)

    @rule(name=NAMES, port=st.sampled_from([29500, 29502, 31000]), then=MAYBE_RUN)
    def set_port(self, name, port, then):
        # A release without records does not tell which settings its scripts were made for.
        if "hosts" in self.world.jobs.get(name, {}) and not self.has_old_cache:
            self.world.jobs[name]["env"] = {"MASTER_PORT": port}
        self.run(then)

    @rule(subnet=st.sampled_from(["10.30.0.0/16", "10.40.0.0/16", None]), then=MAYBE_RUN)
    def change_network(self, subnet, then):
        self.world.variables["ascend_network"] = {"subnet": subnet} if subnet else None
        self.run(then)

    @rule(host=HOST, then=MAYBE_RUN)
    def kill_or_revive(self, host, then):
        if self.world.dead:
            self.world.dead.clear()
        else:
            self.kill_server(host)
        self.run(then)

    @rule(name=NAMES, slowly=st.booleans())
    def start_or_stop(self, name, slowly):
        self.starting = self.starting | {name} if slowly else self.starting - {name}
        if name in self.running:
            del self.running[name]
        else:
            for host in HOSTS:
                if name not in self.running:
                    self.start(name, host)
        self.update_processes()

    @rule(name=NAMES, host=HOST, file=FILES, how=st.sampled_from(["lose", "damage", "lose all"]), then=MAYBE_RUN)
    def lose_files(self, name, host, file, how, then):
        directory = self.world.config_dir(host) / name
        if (directory / file).exists():
            # Without its record, nothing may be left to tell that a process belongs to this job.
            for job in list(self.running):
                if job == name and (how == "lose all" or file == "job.json" or not (directory / "job.json").exists()):
                    del self.running[job]
            self.update_processes()
            if how == "damage":
                (directory / file).write_bytes(b"damaged")
            elif how == "lose":
                (directory / file).unlink()
            else:
                shutil.rmtree(directory)
            if how == "lose all" or file == "job.json":
                self.last_job = {place: job for place, job in self.last_job.items() if place[0] != host}
        self.run(then)

    @rule(name=NAMES, host=HOST, then=MAYBE_RUN)
    def keep_own_script(self, name, host, then):
        path = self.world.config_dir(host) / name / "docker.sh"
        if path.exists() and path.read_bytes() == USERS_SCRIPT:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(USERS_SCRIPT)
        self.run(then)

    @precondition(lambda self: self.world_class is PlannedWorld)
    @rule(host=HOST, name=NAMES, then=RUNS)
    def fill_a_disk(self, host, name, then):
        self.world.full_disks = {host}
        self.reorder(name, then)
        self.world.full_disks = set()

    def teardown(self):
        try:
            self.recover()
        finally:
            shutil.rmtree(self.directory)

    def recover(self):
        """No past leaves a cluster stuck: with the jobs stopped and the servers back, one whole run fixes it."""
        self.running.clear()
        self.update_processes()
        self.world.dead.clear()
        for host in HOSTS:
            for path in list(self.world.config_dir(host).glob("*/*")):
                if path.read_bytes() in (USERS_SCRIPT, b"damaged"):
                    path.unlink()
        self.world.jobs = {
            "a": {"hosts": list(HOSTS[:3]), "devices": [0, 1]},
            "c": {"hosts": list(HOSTS), "devices": [2]},
        }
        assert self.run(("bringup", HOSTS, None)).ok
        before = Snapshot.of(self.world)
        assert self.world.run().ok
        assert Snapshot.of(self.world) == before

    def kill_server(self, host):
        self.world.dead.add(host)
        for places in self.running.values():
            places.pop(host, None)
        self.update_processes()

    def start(self, name, host):
        """Starts the job as `host` has it, if its servers agree, are alive, and gave its NPUs to no later job."""
        now = Snapshot.of(self.world)
        table = now.table(host, name)
        hosts = {address: host for host, address in HOST_IPS.items()}
        places = {hosts[address]: set(npus) for address, npus in table or ()}
        ports = {(one, port) for other in self.running for one in HOSTS for port in now.ports(one, other)}
        for one, npus in places.items():
            if one in self.world.dead or now.table(one, name) != table or now.npus(one, name) != npus:
                return
            if any(npus & other.get(one, set()) for other in self.running.values()) or any(
                self.last_job.get((one, npu)) != name for npu in npus
            ):
                return
            if any((one, port) in ports for port in now.ports(one, name)):
                return
        if places:
            self.running[name] = places
            COUNTS["starts"] += 1

    def update_processes(self):
        self.world.busy = {host: set() for host in HOSTS}
        for name, places in self.running.items():
            for host in self.hosts_with_processes(name):
                self.world.busy[host].update(places[host])

    def hosts_with_processes(self, name):
        return list(self.running[name])[: 1 if name in self.starting else None]

    def run(self, choice):
        if choice is None:
            return None
        role, limit, only = choice
        jobs = copy.deepcopy(self.world.jobs)
        selected = {only: jobs[only]} if only in jobs else jobs
        before = Snapshot.of(self.world)
        outcome = self.world.run(role, limit, [only] if only in jobs else [])
        after = Snapshot.of(self.world)
        reached = set(limit) - self.world.dead
        seen = {name: one for name, one in self.running.items() if reached & set(self.hosts_with_processes(name))}
        run = Run(role, reached, selected, jobs, seen, outcome, before, after)
        assert list(broken_promises(run, self.has_old_cache)) == [], outcome.text
        for name, places in list(self.running.items()):
            # No run can protect a job whose processes are all outside --limit.
            if name not in seen and reached.intersection(places):
                del self.running[name]
        self.update_processes()
        COUNTS[role, "exit 0" if outcome.ok else "refused"] += 1

        for (host, name), files in after.files.items():
            if files != before.files.get((host, name)) and host in jobs.get(name, {}).get("hosts", ()):
                is_whole = outcome.ok and role in ("bringup", "launch")
                for npu in jobs[name]["devices"]:
                    self.last_job[host, npu] = name if is_whole else None
        if role == "bringup" and outcome.ok and run.reached == set(HOSTS) and selected == jobs:
            self.has_old_cache = self.has_old_cache and any("job.json" not in files for files in after.files.values())
        return outcome


class AnsibleHistory(History):
    world_class = AnsibleWorld
