#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _job_versions
short_description: Private to the role check; reads the versions in each job's environment or image
description: >-
  Runs each job's setup as the job's owner. Its action takes C(plan), and fills O(probes) and O(scripts) from it.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
  - npuops.ascend.server.login
options:
  probes: {description: Each job's owner and container., type: list, elements: dict, required: true}
  scripts: {description: Each job's script in packed form., type: list, elements: str, required: true}
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.accounts import login_arguments, login_user_id
from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.job_environment import read_job_versions
from ..module_utils.packing import unpack
from ..module_utils.runs.control import complete_launch


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "timeout": {"type": "float", "default": 30},
        "probes": {"type": "list", "elements": "dict", "required": True},
        "scripts": {"type": "list", "elements": "str", "required": True, "no_log": True},
        **login_arguments(),
    }
    module = AnsibleModule(arguments)
    options = module.params
    answers = []
    for probe, script in zip(options["probes"], options["scripts"]):
        try:
            host = Host(options["root"], options["timeout"])
            probe = complete_launch(probe, lambda: login_user_id(Host(), options["became"], options["login_user"]))
            answers.append(read_job_versions(host, probe, unpack(script), options["timeout"]))
        except AscendError as error:
            answers.append({"error": str(error).rstrip(".")})
    module.exit_json(changed=False, answers=answers)


if __name__ == "__main__":
    main()
