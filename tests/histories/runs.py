"""A state machine of real runs, and of what happens to their servers. After each step, `status` must be true.

The checker knows nothing of the records. It looks at the machine's processes.
"""

import contextlib
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import psutil
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.clusters import Cluster
from tests.support.logins import NOBODY, as_nobody, let_in
from tests.support.processes import is_alive, wait_until
from tests.support.workflows import UNREACHABLE, make_play, run_workflow, stored

HOSTS = ["node1", "node2", "node3"]
HOST = st.sampled_from(HOSTS)
MEMBERS = st.builds(lambda hosts, count: hosts[:count], st.permutations(HOSTS), st.sampled_from([2, 2, 1, 3]))
# A colleague's controller has its own directories for the logs and the records.
COLLEAGUE = {"ascend_log_dir": "/var/log/other", "ascend_state_dir": "/var/lib/other"}
WHO = st.sampled_from(["root", "root", "nobody", "colleague"])
COUNTS = Counter()


class RunHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.began = psutil.Process().create_time()
        self.directory = Path(tempfile.mkdtemp(prefix="npuops-runs-"))
        self.directory.chmod(0o755)
        variables = {"ascend_wait": "none", "ascend_stop_timeout": 5, "ascend_owner": "nobody"}
        self.made = Cluster(self.directory, [{"hardware": "a2", "visible": [0], "count": 3}], variables)
        for host in HOSTS:
            let_in(self.made, host)
        self.cut_off, self.removed = set(), set()
        # Of each start, the run's number on each of its servers.
        self.starts, self.last_start = [], {}
        # Where a record is gone or in a colleague's directory, only the runner can tell of the job.
        self.needs_runner, self.without_runner = set(), set()

    @initialize(members=MEMBERS, who=WHO)
    def deploy(self, members, who):
        self.declare(members)
        assert self.run("bringup").ok
        self.start(who, restart=False)

    def teardown(self):
        for host in HOSTS:
            self.reboot(host)
        shutil.rmtree(self.directory)

    def declare(self, members):
        self.members = members
        self.made.variables["ascend_jobs"] = {"a": {"hosts": members, "framework": "custom", "command": "sleep 600"}}

    def run(self, name, who="root", **options):
        if who == "colleague" and self.without_runner.intersection(self.real_runs()):
            who = "root"

        def instead(host, order, workflow):
            if host in self.cut_off:
                return UNREACHABLE
            return as_nobody(host, order, workflow) if who == "nobody" else None

        play = make_play(self.made, name, **options, **(COLLEAGUE if who == "colleague" else {}))
        for host in self.removed:
            del play.variables[host]
        play.in_run = list(play.variables)
        play.first = play.in_run[0]
        result = run_workflow(self.made, name, play, instead)
        COUNTS[name, "exit 0" if result.ok else "refused"] += 1
        return result

    def of_server(self, host):
        """The job's processes, each with the directory of its logs, and the runners."""
        root, jobs, runners = f"{self.made.root(host)}/", {}, []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.create_time() < self.began:
                    continue
                logs = process.environ().get("ASCEND_PROCESS_LOG_PATH", "")
                if logs.startswith(root):
                    jobs[process] = logs
                elif process.cmdline()[-3:] == ["npuops-runner", "a", root]:
                    runners.append(process)
        return jobs, runners

    def real_runs(self):
        """By server, the number of the run that has processes there."""
        runs = {}
        for host in HOSTS:
            logs = set(self.of_server(host)[0].values())
            assert len(logs) <= 1, f"{host} has two copies of the job"
            if logs:
                runs[host] = int(Path(logs.pop()).parent.name)
        return runs

    def end(self, processes):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: not any(is_alive(process.pid) for process in processes))

    @rule(who=WHO, restart=st.booleans())
    def start(self, who, restart):
        before = self.real_runs()
        result = self.run("start", who, ascend_restart=restart)
        after = self.real_runs()
        started = {host for host in after if after[host] != before.get(host)}
        if who == "colleague":
            self.needs_runner |= started
        if started:
            self.last_start = {host: after[host] for host in self.members if host in after}
            self.starts.append(self.last_start)
        if result.ok:
            assert len({after[host] for host in self.members}) == 1, result
            # A second copy runs only where we could not look, and then the user has been told.
            others = set(after) - set(self.members)
            assert others <= self.cut_off | self.removed, result
        elif not restart:
            assert {host: before[host] for host in self.members if host in before}.items() <= after.items(), result

    @rule(who=WHO)
    def stop(self, who):
        newest = self.job_as_shown()
        result = self.run("stop", who)
        if result.ok:
            left = self.real_runs()
            assert set(left) <= self.cut_off | self.removed, result
            assert not [host for host in left if host in newest and left[host] == newest[host]], result

    @rule(host=HOST)
    def kill_job(self, host):
        jobs, runners = self.of_server(host)
        self.end(jobs)
        wait_until(lambda: not any(is_alive(runner.pid) for runner in runners))

    @rule(host=HOST)
    def kill_runner(self, host):
        if host not in self.needs_runner:
            self.end(self.of_server(host)[1])
            self.without_runner.add(host)

    @rule(host=HOST)
    def reboot(self, host):
        jobs, runners = self.of_server(host)
        self.end(runners)
        self.end(jobs)

    @rule(host=HOST)
    def wipe(self, host):
        self.reboot(host)
        self.remove(host, "var/lib/*", "var/log/*", f"{NOBODY.pw_dir[1:]}/.npuops")

    @rule(host=HOST)
    def remove_logs(self, host):
        self.remove(host, "var/log/*", f"{NOBODY.pw_dir[1:]}/.npuops/logs")

    @rule(host=HOST)
    def remove_records(self, host):
        jobs, runners = self.of_server(host)
        if runners or not jobs:
            self.remove(host, "var/lib/*", f"{NOBODY.pw_dir[1:]}/.npuops/state")
            self.needs_runner.add(host)

    @rule(host=HOST)
    def cut_off_or_return(self, host):
        self.cut_off = set() if self.cut_off else {host}

    @rule(host=HOST)
    def remove_from_inventory_or_return(self, host):
        if self.removed:
            self.removed = set()
        elif self.members != [host]:
            self.removed = {host}
            self.declare([one for one in self.members if one != host])

    @rule(members=MEMBERS, stops=st.booleans())
    def move(self, members, stops):
        if stops:
            self.stop("root")
        self.declare([host for host in members if host not in self.removed | self.cut_off] or self.members)
        if self.run("bringup").ok:
            self.start("root", restart=False)

    def remove(self, host, *patterns):
        for pattern in patterns:
            for path in self.made.root(host).glob(pattern):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def job_as_shown(self):
        """By server, the run that status calls the job's last."""
        shown = stored(self.made, "a/status.json")
        return {server["host"]: shown["run"] for server in shown["servers"]}

    @invariant()
    def status_is_true(self):
        result = self.run("status")
        assert result.ok
        shown, real = stored(self.made, "a/status.json"), self.real_runs()
        seen = {host: number for host, number in real.items() if host not in self.cut_off | self.removed}
        states = {server["host"]: server["state"] for server in shown["servers"]}
        assert {host for host, state in states.items() if state == "running"} == set(seen), result
        old = {finding.host for finding in result.findings if finding.rule == "old-run"}
        current = {host: number for host, number in seen.items() if host not in old}
        if shown["state"] == "running":
            assert set(current.values()) == {shown["run"]}, result
        elif shown["state"] != "degraded":
            assert not current, result
        is_whole = bool(self.last_start) and self.last_start.items() <= seen.items()
        if shown["state"] == "running":
            assert current in self.starts, result
        if is_whole and set(self.last_start) == set(self.members):
            assert shown["state"] == "running", result
        COUNTS[shown["state"]] += 1
        COUNTS["old runs"] += bool(old)
