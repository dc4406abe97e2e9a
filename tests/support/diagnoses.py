"""Runs the workflow diagnose on an embedded cluster."""

import json
import time
from unittest.mock import patch

from plugins.plugin_utils.workflows import diagnose as diagnose_workflow
from tests.support.workflows import UNREACHABLE, run_workflow, stored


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
    shares, make_bundle = {}, diagnose_workflow.make_bundle

    def keep_shares(job, files, given):
        shares.update(given)
        return make_bundle(job, files, shares.items())

    with patch.object(diagnose_workflow, "make_bundle", keep_shares):
        instead = lambda host, _order, _workflow: UNREACHABLE if host in dead else None  # noqa: E731
        run_workflow(made, "diagnose", instead=instead, ascend_support_bundle=with_bundle)
    return stored(made, "default/diagnosis.json"), shares
