#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _all_reduce
short_description: Private to the roles; runs the vendor's all-reduce test
description: Writes the hostfile, and starts the test on every server through C(mpirun). Check mode starts nothing.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  directory: {description: The job's directory., type: str, required: true}
  servers: {description: The servers in rank order., type: list, elements: dict, required: true}
  binary: {description: The test., type: str, required: true}
  timeout: {description: The seconds after which the test is killed., type: float, required: true}
  mpirun: {description: The launcher of MPICH or Open MPI., type: str}
  floor: {description: The least bandwidth that passes., type: float}
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.all_reduce import run_job_test
from ..module_utils.errors import AscendError
from ..module_utils.host import Host


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "directory": {"type": "str", "required": True},
        "servers": {"type": "list", "elements": "dict", "required": True},
        "binary": {"type": "str", "required": True},
        "timeout": {"type": "float", "required": True},
        "mpirun": {"type": "str"},
        "floor": {"type": "float"},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = dict(module.params)
    try:
        host = Host(options.pop("root"))
        result = run_job_test(host, **options, check_mode=module.check_mode, diff_mode=module._diff)
    except AscendError as error:
        module.fail_json(msg=str(error))
    for warning in result.pop("warnings"):
        module.warn(warning)
    if result["failure"]:
        module.fail_json(msg=result["failure"], **result)
    module.exit_json(msg=result["summary"], **result)


if __name__ == "__main__":
    main()
