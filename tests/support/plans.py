"""Runs the planner without Ansible's executor, and makes its result easy to assert on."""

import json

from plugins.plugin_utils.ansible_api.hosts import HostPatterns
from plugins.plugin_utils.plan.planner import make_plan


class Planned:
    """Wraps a Plan, which is `made`."""

    def __init__(self, made):
        self.made = made
        self.jobs = {job.name: job for job in made.jobs}
        self.errors = [finding for finding in made.findings if finding.severity == "error"]
        self.warnings = [finding for finding in made.findings if finding.severity == "warning"]

    def content(self, job="default", host=None, name="hccl.json"):
        """A planned file, of the job's first server unless `host` is given."""
        assert self.jobs[job].files, self.errors
        files = self.jobs[job].files[host] if host else next(iter(self.jobs[job].files.values()))
        return next(file.content for file in files if file.name == name)

    def table(self, job="default"):
        return json.loads(self.content(job))

    def devices(self, key, job="default"):
        """One value of each NPU in the table, in a list for each server."""
        return [[device.get(key) for device in server["device"]] for server in self.table(job)["server_list"]]

    def server_ids(self, job="default"):
        return [server["server_id"] for server in self.table(job)["server_list"]]

    def refusal(self, job="default"):
        """The job's errors as (rule, host, device). Also asserts that the job got no file."""
        assert not self.jobs[job].files
        assert not self.jobs[job].copies
        return [(error.rule, error.host, error.device) for error in self.errors if error.job in (job, None)]

    @property
    def text(self):
        return "\n".join(map(str, self.errors + self.warnings))


def plan(servers, groups=None, parts=("rank_table",), **options):
    patterns = HostPatterns({"all": list(servers), "ascend": list(servers), **(groups or {})})
    return Planned(make_plan(servers, patterns.select, parts, **options))
