"""Decides how the all-reduce test runs on the one chosen job."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.cluster import table_path
from ..plugin_utils.findings import RefusedError, errors, join_names
from ..plugin_utils.plan.outcomes import ABSENT
from ..plugin_utils.plan.plan import LAUNCH


class ActionModule(Action):
    ARGUMENTS = {}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play = Play(self, task_vars)
        servers, patterns = play.servers()
        plan = play.plan(servers, patterns, [LAUNCH], protect_running_jobs=True)
        jobs = [job for job in plan.jobs if job.outcome != ABSENT]
        if len(jobs) != 1:
            raise AscendError(
                f"The test runs on one job. Set ascend_only_jobs to one of: {join_names(job.name for job in jobs)}."
            )
        if errors(plan.findings):
            raise RefusedError("The job is refused.", plan.findings)
        job, job_servers = jobs[0], jobs[0].job_files.job_servers if jobs[0].job_files else []
        if not job_servers or len(job.files) < len(job_servers):
            raise AscendError("The test needs all of the job's servers. Run without --limit.")
        held = {host: servers[host].existing.get(job.name, {}).get("env.sh") for host in job.files}
        desired = {host: file.checksum for host, files in job.files.items() for file in files if file.name == "env.sh"}
        stale = [host for host, file in held.items() if file is None or file.checksum != desired[host]]
        busy = [
            job_server.name
            for job_server in job_servers
            if any(device.processes for device in job_server.devices.values())
        ]
        directories = {posixpath.dirname(table_path(servers[job_server.name], job.name)) for job_server in job_servers}
        if stale:
            raise AscendError(
                f"The test runs in the job's env.sh, which is missing or old on {join_names(stale)}. Run bringup."
            )
        if busy:
            raise AscendError(f"Processes run on the job's NPUs on {join_names(busy)}. Stop them first.")
        if len(directories) > 1 or len({len(job_server.devices) for job_server in job_servers}) > 1:
            raise AscendError("The test needs the same number of NPUs and the same ascend_config_dir on every server.")
        return {
            "changed": False,
            "first": job_servers[0].name,
            "directory": directories.pop(),
            "addresses": [job_server.address for job_server in job_servers],
            "npus": len(job_servers[0].devices),
        }
