"""Runs whole checks one after the other, without Ansible: with versions, history and the comparison."""

import os
from dataclasses import replace

from plugins.module_utils.errors import AscendError
from plugins.module_utils.job_environment import read_job_versions
from plugins.module_utils.runs.control import complete_launch
from plugins.plugin_utils.check.comparison import find_scope
from plugins.plugin_utils.check.history import archive_report, read_previous
from plugins.plugin_utils.check.steps import begin_check, end_check
from plugins.plugin_utils.cluster import Server
from plugins.plugin_utils.operators.sources import PackageSources
from plugins.plugin_utils.plan.plan import PARTS
from plugins.plugin_utils.reports.pages import as_json
from tests.support.checks import _send_pings
from tests.support.plans import plan


def discovered(made):
    return made.servers(PARTS, inspect=True)


def changed(servers, name, *, dead=False, facts=None, **variables):
    """The same discovery, with one server changed."""
    server = replace(servers[name], variables={**servers[name].variables, **variables})
    if facts:
        server = replace(server, facts=replace(server.facts, **facts))
    if dead:
        server = Server(name, None, "The server is unreachable.", variables=server.variables)
    return {**servers, name: server}


def run_check(made, servers=None, limit=None, pings="none", idle=False, job_versions=False, waived=(), timeout=30):
    """The content of report.json, which is also saved for the next run."""
    servers = dict(servers or discovered(made))
    for name in set(servers).difference(limit or servers):
        servers[name] = Server(name, None, "It is outside --limit.", False, servers[name].variables)
    directory = made.directory / "ascend-out"
    directory.mkdir(exist_ok=True)
    archive_report(str(directory))
    planned = plan(servers, parts=PARTS, protect_running_jobs=False).made
    scope = find_scope(servers, planned, servers, (), pings=pings, idle=idle, job_versions=job_versions)
    previous, _skipped = read_previous(str(directory))
    begun, to_send, probes = begin_check(servers, planned, scope, previous, PackageSources(str(directory)).checksum_of)
    sent, of_jobs = [], []
    for name in servers:
        sent += _send_pings(made.host(name), [ping for ping in to_send if ping.host == name])
        of_jobs += [_read(made.host(name), probe, timeout) for probe in probes.get(name, ())]
    report, _findings = end_check(begun, sent, of_jobs, waived, [])
    (directory / "report.json").write_bytes(as_json(report))
    return report


def places(findings):
    """The rule and server of each finding, except the one that says that bringup has not run."""
    found = [(one["rule"], one.get("host")) for one in findings if one["rule"] != "not-brought-up"]
    return sorted(found, key=str)


def _read(host, probe, timeout):
    try:
        return probe.software(
            read_job_versions(host, complete_launch(probe.request, os.geteuid), probe.script, timeout)
        )
    except AscendError as error:
        return probe.software({"error": str(error)})
