"""Runs the playbook check's steps on an embedded cluster, without Ansible."""

from dataclasses import replace

from benchmarks.facts import servers_of
from plugins.module_utils.installation import Installation
from plugins.module_utils.network.ping import Ping, ping_all
from plugins.module_utils.tools import Tools
from plugins.plugin_utils.check.checker import check_servers
from plugins.plugin_utils.check.fabrics import find_fabrics
from plugins.plugin_utils.check.pings import check_pings, plan_pings
from plugins.plugin_utils.check.report import describe_servers, make_report
from plugins.plugin_utils.cluster import resolve_job_server
from plugins.plugin_utils.jobs.job import Member
from plugins.plugin_utils.plan.plan import PARTS
from tests.support.plans import plan


def check(made, idle=False, pings="sample", waived=()):
    servers = made.servers(PARTS, inspect=True)
    planned = plan(servers, parts=PARTS, protect_running_jobs=False).made
    examination, done = check_servers(servers, planned, idle, pings), []
    for name in servers:
        own = [ping for ping in examination.pings if ping.host == name]
        tools = Tools(made.host(name), Installation(made.host(name)))
        results = ping_all(tools, [Ping(ping.device, ping.address, ping.kind) for ping in own])
        done += [
            replace(ping, sent=one.sent, received=one.received, error=one.error) for ping, one in zip(own, results)
        ]
    return make_report([*examination.findings, *check_pings(done)], waived, describe_servers(servers, planned), done)


def named(report):
    """Rule, server and NPU of each finding, but for the one that says that bringup has not run."""
    found = [(one["rule"], one.get("host"), one.get("device")) for one in report["findings"]]
    return sorted((one for one in found if one[0] != "not-brought-up"), key=str)


def planned_pings(entries, all_pairs=False):
    servers = servers_of(entries)
    job_servers = {
        name: resolve_job_server(Member(name), server, for_table=False)[0] for name, server in servers.items()
    }
    return plan_pings(find_fabrics(job_servers, servers, [list(servers)]), all_pairs)


def answered(pings, answers):
    """`answers` takes the server and NPU of both ends."""
    return [
        replace(one, sent=3, received=3 * answers((one.host, one.device), (one.target_host, one.target_device)))
        for one in pings
    ]
