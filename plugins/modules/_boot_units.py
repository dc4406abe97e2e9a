#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _boot_units
short_description: Private to the roles; installs and removes the systemd units that start jobs at boot
description: The action that writes the jobs' files calls it, for the units that differ from the plan.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.login
options:
  launches: {description: What each job's unit starts. Null removes the unit., type: dict, required: true}
"""

EXAMPLES = "# Private: use the roles."

from functools import partial

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.accounts import login_arguments, login_user_id
from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.runs.boot import set_unit


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "launches": {"type": "dict", "required": True},
        **login_arguments(),
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    diff, failures = [], {}
    for job, planned in options["launches"].items():
        try:
            host = Host(options["root"])
            login_uid = partial(login_user_id, host, options["became"], options["login_user"])
            diff += set_unit(host, job, planned, login_uid, module.check_mode)
        except AscendError as error:
            failures[job] = str(error)
    module.exit_json(changed=bool(diff), diff=diff, failures=failures)


if __name__ == "__main__":
    main()
