"""Decides how the all-reduce test runs on the one chosen job."""

from __future__ import annotations

import posixpath
from typing import Any

from ..module_utils.errors import AscendError
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.cluster import table_path
from ..plugin_utils.findings import RefusedError, errors, listed
from ..plugin_utils.plan.outcomes import ABSENT
from ..plugin_utils.plan.plan import LAUNCH


class ActionModule(Action):
    ARGUMENTS = {}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        play = Play(self, task_vars)
        servers, patterns = play.servers()
        plan = play.plan(servers, patterns, [LAUNCH], spare_busy=True)
        jobs = [job for job in plan.jobs if job.outcome != ABSENT]
        if len(jobs) != 1:
            raise AscendError(
                f"The test runs on one job. Set ascend_only_jobs to one of: {listed(job.name for job in jobs)}."
            )
        if errors(plan.findings):
            raise RefusedError("The job is refused.", plan.findings)
        job, seats = jobs[0], jobs[0].draft.seats if jobs[0].draft else []
        if not seats or len(job.files) < len(seats):
            raise AscendError("The test needs all of the job's servers. Run without --limit.")
        held = {host: servers[host].held.get(job.name, {}).get("env.sh") for host in job.files}
        wanted = {host: file.checksum for host, files in job.files.items() for file in files if file.name == "env.sh"}
        stale = [host for host, file in held.items() if file is None or file.checksum != wanted[host]]
        busy = [seat.name for seat in seats if any(device.processes for device in seat.devices.values())]
        folders = {posixpath.dirname(table_path(servers[seat.name], job.name)) for seat in seats}
        if stale:
            raise AscendError(
                f"The test runs in the job's env.sh, which is missing or old on {listed(stale)}. Run bringup."
            )
        if busy:
            raise AscendError(f"Processes run on the job's NPUs on {listed(busy)}. Stop them first.")
        if len(folders) > 1 or len({len(seat.devices) for seat in seats}) > 1:
            raise AscendError("The test needs the same number of NPUs and the same ascend_config_dir on every server.")
        return {
            "changed": False,
            "first": seats[0].name,
            "folder": folders.pop(),
            "addresses": [seat.address for seat in seats],
            "npus": len(seats[0].devices),
        }
