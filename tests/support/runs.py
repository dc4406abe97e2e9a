"""One server's runner, driven without a plan."""

import os
import time
from pathlib import Path

from plugins.module_utils.accounts import complete_launch
from plugins.module_utils.host import Host
from plugins.module_utils.runs.control import start_job, stop_job
from plugins.module_utils.runs.description import describe_runs
from plugins.module_utils.runs.records import DEFAULT_LOG_DIR, DEFAULT_STATE_DIR, Records
from tests.support.processes import wait_until


class Server:
    def __init__(self, root):
        self.root = root
        self.records = Records(Host(str(root)), config_dir="/.")

    def launch(self, script, job="a", **changes):
        directory = self.root / job
        directory.mkdir(exist_ok=True)
        (directory / "env.sh").write_text("export NPUOPS_SET=NODE_RANK\nexport TOKEN=hunter2-secret\n")
        # Replaced whole, as bringup does it: the shell of an earlier start may still be reading the old one.
        new = directory / "run.sh.new"
        new.write_text(f"#!/bin/sh\ncd '{directory}'\n{script}\n")
        new.chmod(0o755)
        new.replace(directory / "run.sh")
        launch = {"job": job, "server": "10.0.0.11", "server_count": 1, "directory": str(directory), "files": {}}
        launch.update(dict.fromkeys(["owner", "group", "docker_script", "engine", "url", "health_url"]))
        launch.update(log_dir=DEFAULT_LOG_DIR, state_dir=DEFAULT_STATE_DIR, log_limit=1 << 30, console_mode=0o640)
        return {**launch, "id": f"id{changes.get('number')}", **changes}

    def start(self, script, job="a", number=1, check_mode=False, **changes):
        launch = complete_launch(self.launch(script, job, number=number, grace=0.2, **changes), os.geteuid)
        return start_job(self.records, launch, check_mode)

    def stop(self, job="a", grace=0.2, check_mode=False, **order):
        order = {"job": job, "only": None, "ordered_at": time.time(), **order}
        return stop_job(self.records, order, grace, check_mode)

    def run(self, job="a"):
        return describe_runs(self.records, closely=True, may_write=True)[job]

    def ended(self, job="a"):
        wait_until(lambda: not self.run(job)["is_active"])
        return self.run(job)

    def console(self, job="a"):
        return Path(self.run(job)["log"])

    def record(self, job="a", number=1):
        return self.root / f"var/lib/npuops/runs/{job}/{number:06}"

    def numbers(self, name, count, job="a"):
        path = self.root / job / name
        wait_until(lambda: path.exists() and len(path.read_text().split()) == count)
        return list(map(int, path.read_text().split()))
