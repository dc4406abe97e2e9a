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
  addresses: {description: The servers in rank order., type: list, elements: str, required: true}
  npus: {description: The NPUs on each., type: int, required: true}
  binary: {description: The test., type: str, required: true}
  timeout: {description: The seconds after which the test is killed., type: float, required: true}
  mpirun: {description: MPICH's launcher., type: str}
  floor: {description: The least bandwidth that passes., type: float}
"""

EXAMPLES = "# Private: use the roles."

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import all_reduce
from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.managed_file import Delivery, DesiredFile
from ..module_utils.packing import checksum, pack


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "directory": {"type": "str", "required": True},
        "addresses": {"type": "list", "elements": "str", "required": True},
        "npus": {"type": "int", "required": True},
        "binary": {"type": "str", "required": True},
        "timeout": {"type": "float", "required": True},
        "mpirun": {"type": "str"},
        "floor": {"type": "float"},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options, result = module.params, {}
    try:
        if not 0 < options["timeout"] <= 3600:
            raise AscendError("ascend_test_timeout is not between 0 and 3600 s. Correct it.")
        host = Host(options["root"], options["timeout"])
        content = all_reduce.hostfile(options["addresses"], options["npus"])
        shape = (len(options["addresses"]), options["npus"])
        argv = all_reduce.command(host, options["mpirun"], options["binary"], options["directory"], *shape)
        delivery = Delivery(host, {checksum(content): pack(content)}, os.geteuid, module.check_mode, module._diff)
        result = delivery.deliver(DesiredFile(f"{options['directory']}/hostfile", checksum(content), mode="0644"))
        if "error" in result:
            raise AscendError(result.pop("error"))
        if module.check_mode:
            module.exit_json(msg="Check mode starts no test.", rows=[], **result)
        rows = all_reduce.run_test(host, argv)
        result["rows"] = as_plain(tuple(rows))
        module.exit_json(msg=all_reduce.judge(rows, options["floor"]), **result)
    except AscendError as error:
        module.fail_json(msg=str(error), **result)


if __name__ == "__main__":
    main()
