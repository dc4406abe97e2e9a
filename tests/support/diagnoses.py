"""Diagnoses a job on an embedded cluster, without Ansible."""

import json
import os
import time

from plugins.module_utils.failure_evidence import gather_evidence
from plugins.plugin_utils.ansible_api.play import discovered_server
from plugins.plugin_utils.cluster import Server
from plugins.plugin_utils.diagnosis.evidence import ServerEvidence, read_evidence
from plugins.plugin_utils.diagnosis.job_diagnosis import diagnose_job
from plugins.plugin_utils.diagnosis.report import make_report
from plugins.plugin_utils.diagnosis.selection import select_logs
from plugins.plugin_utils.diagnosis.support_bundle import make_share
from plugins.plugin_utils.jobs.job import JobChoice

_OPTIONS = {"host_ip": None, "config_dir": "/etc/npuops", "log_dir": "/var/log/npuops"}


def leave_run(made, host, console, exit_status=1, ended_ago=10, number=1, stopped=False):
    """What start leaves of a run of the job default, which took 100 s."""
    run = made.root(host) / f"var/log/npuops/default/{number:06d}"
    (run / "cann").mkdir(parents=True)
    (run / "console.log").write_text(console)
    ended = time.time() - ended_ago
    state = {
        "number": number,
        "mark": 1 << 56 | 12345,
        "server_count": len(made.described.servers),
        "directory": str(made.file(host).parent),
        "started": ended - 100,
        "ended": None if exit_status is None else ended,
        "exit_status": exit_status,
        "stopped": stopped,
        **dict.fromkeys(("url", "health_url", "by_boot", "in_container")),
    }
    (run / "state.json").write_text(json.dumps(state))
    return run


def diagnose(made, dead=(), with_bundle=False):
    """The report of the job default, and each server's share of its bundle."""
    variables = {one.name: {**made.variables, **one.vars} for one in made.described.servers}
    selection = select_logs(JobChoice(list(variables), {"default": list(variables)}, set(), []), variables, with_bundle)
    servers, shares = {}, {}
    for host in variables:
        if host in dead:
            servers[host] = ServerEvidence(Server(host, None, "The server does not answer."), is_unreachable=True)
            continue
        options = {**_OPTIONS, "jobs": selection.request_for(host)}
        answer = json.loads(json.dumps(gather_evidence(made.host(host), options, os.geteuid())))
        servers[host] = read_evidence(discovered_server(host, answer["state"]), answer)
        if with_bundle:
            shares[host] = make_share(answer, "default", selection.secrets)
    return make_report(diagnose_job(selection.jobs[0], servers, selection.in_maintenance), selection.secrets), shares
