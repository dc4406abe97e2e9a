"""Runs the workflow check on an embedded cluster, and makes its report easy to assert on."""

import json
import shutil
from dataclasses import replace
from unittest.mock import patch

from benchmarks.facts import servers_of
from plugins.plugin_utils.check.fabrics import find_fabrics
from plugins.plugin_utils.check.pings import plan_pings
from plugins.plugin_utils.cluster import Member, Server, resolve_job_server
from plugins.plugin_utils.orders import Answer
from plugins.plugin_utils.plan.plan import PARTS
from plugins.plugin_utils.workflows import check as check_workflow
from tests.support.workflows import make_play, run_workflow, stored


def check(made, idle=False, pings="sample", waived=(), limit=None, cached=False, previous=None):
    """The report of a check whose only past is `previous`. Servers outside `limit` have facts if they are `cached`."""
    shutil.rmtree(made.directory / "ascend-out", ignore_errors=True)
    if previous:
        (made.directory / "ascend-out").mkdir()
        (made.directory / "ascend-out/report.json").write_text(json.dumps(previous))
    play = make_play(made, "check", limit, ascend_idle=idle, ascend_pings=pings, ascend_waived_rules=list(waived))
    if cached:
        play.cached = {host: replace(server, facts=made.facts(host)) for host, server in play.cached.items()}
    return _report_of(made, run_workflow(made, "check", play))


def run_check(made, servers=None, limit=None, pings="none", idle=False, job_versions=False, waived=(), timeout=30):
    """The report of a check that follows the earlier ones. `servers` take the place of what discovery would find."""
    variables = {"ascend_idle": idle, "ascend_pings": pings, "ascend_waived_rules": list(waived)}
    variables.update(ascend_job_versions=job_versions, ascend_tool_timeout=timeout)
    play = make_play(made, "check", limit, servers=servers, **variables)
    if not servers:
        return _report_of(made, run_workflow(made, "check", play))
    found = {host: replace(play.cached.get(host, one), variables=play.variables[host]) for host, one in servers.items()}
    with patch.object(check_workflow, "discovered_servers", return_value=found):
        return _report_of(made, run_workflow(made, "check", play, _without_discovery))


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


def places(findings):
    """The rule and server of each finding, except the one that says that bringup has not run."""
    found = [(one["rule"], one.get("host")) for one in findings if one["rule"] != "not-brought-up"]
    return sorted(found, key=str)


def named(report):
    """The rule, server and NPU of each finding, except the one that says that bringup has not run."""
    found = []
    for finding in report["findings"]:
        if finding["rule"] != "not-brought-up":
            found.append((finding["rule"], finding.get("host"), finding.get("device")))
    return sorted(found, key=str)


def planned_pings(entries, all_pairs=False):
    """The pings for one job on these simulated servers, without building them."""
    servers = servers_of(entries)
    job_servers = {}
    for name, server in servers.items():
        job_servers[name], _findings = resolve_job_server(Member(name), server, for_table=False)
    return plan_pings(find_fabrics(job_servers, servers, [list(servers)]), all_pairs)


def answered(pings, answers):
    """The pings with results. `answers` takes the source and the target, each as a server and an NPU."""
    return [replace(ping, sent=3, received=3 * answers(ping.source, ping.target)) for ping in pings]


def _without_discovery(_host, order, _workflow):
    return Answer() if order.name == "discovery.discover" else None


def _report_of(made, result):
    assert not result.refusal, result.refusal
    return stored(made, "report.json")
