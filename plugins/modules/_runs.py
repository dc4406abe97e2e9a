#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _runs
short_description: Private to the roles; starts, stops and reads the jobs' runs on a server
description: >-
  Returns each job's last run, after any start or stop. One job's failure does not keep it from the others. Its action
  takes C(step) and C(plan), and fills O(start) and O(stop) from the plan.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.login
options:
  log_dir: {description: The directory that holds each job's runs., type: str, required: true}
  grace: {description: The seconds between TERM and KILL., type: float, default: 30}
  start: {description: The launches to start., type: list, elements: dict, default: []}
  stop: {description: The orders to stop a job., type: list, elements: dict, default: []}
"""

EXAMPLES = "# Private: use the roles."

import contextlib
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.accounts import login_arguments, login_user_id
from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.runs.logs import Logs


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "log_dir": {"type": "str", "required": True},
        "grace": {"type": "float", "default": 30},
        "start": {"type": "list", "elements": "dict", "default": []},
        "stop": {"type": "list", "elements": "dict", "default": []},
        **login_arguments(),
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    login_uid = None
    try:
        host = Host(options["root"])
        with contextlib.suppress(AscendError):
            login_uid = login_user_id(host, options["became"], options["login_user"])
        logs = Logs(host, options["log_dir"], login_uid)
        result = {"changed": False, "failures": {}}
        if options["start"] or options["stop"]:
            result = act(host, logs, options, module.check_mode)
        module.exit_json(runs=logs.describe(ask_health=True), **result)
    except AscendError as error:
        module.fail_json(msg=str(error))


def act(host: Host, logs: Logs, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    # Imported late: a server compiles what it imports on every call, and status needs none of this.
    from ..module_utils.runs.control import complete_launch, ordered_at, start_job, stop_job

    after, failures = {}, {}
    now = time.time()
    for order in options["stop"]:
        order["ordered_at"] = ordered_at(order, now)
        try:
            if stop_job(logs, order, options["grace"], check_mode):
                after[order["job"]] = "stopped"
        except AscendError as error:
            failures[order["job"]] = str(error)
    for planned in options["start"]:
        try:
            launch = complete_launch(planned, lambda: login_user_id(host, options["became"], options["login_user"]))
            if start_job(logs, {**launch, "grace": options["grace"]}, check_mode):
                after[planned["job"]] = "running"
        except AscendError as error:
            failures[planned["job"]] = str(error)
    before = {job: "running" if state == "stopped" else "not running" for job, state in after.items()}
    diff = [{"before": before, "after": after}] if after else []
    return {"changed": bool(after), "changed_jobs": list(after), "failures": failures, "diff": diff}


if __name__ == "__main__":
    main()
