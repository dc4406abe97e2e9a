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

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import all_reduce
from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.mpi import find_mpi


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
    options, result = module.params, {}
    try:
        if not 0 < options["timeout"] <= 3600:
            raise AscendError("ascend_test_timeout is not between 0 and 3600 s. Correct it.")
        host = Host(options["root"], options["timeout"])
        directory = options["directory"]
        servers = [all_reduce.RankServer(**server) for server in options["servers"]]
        mpi = find_mpi(host, options["mpirun"])
        all_reduce.require_binary(host, options["binary"])
        content = all_reduce.hostfile(mpi, servers)
        # mpirun gets a copy of its own: the job's owner may be able to replace the one in the job's directory.
        private_hostfile = os.path.join(module.tmpdir, "hostfile")
        test = (mpi, options["binary"], directory, servers, private_hostfile, options["timeout"])
        result = all_reduce.offer_hostfile(host, directory, content, module.check_mode, module._diff)
        if result.pop("differs"):
            module.warn(
                f"{result['path']} lists other servers or NPUs than the job has, or is for another MPI. It is left "
                "alone, and the test does not use it. Remove it to get a new one."
            )
        if module.check_mode:
            module.exit_json(msg="Check mode starts no test.", rows=[], **result)
        with open(private_hostfile, "wb") as file:
            file.write(content)
        env_script = all_reduce.read_env_script(host, directory)
        reply = all_reduce.run_test(host, all_reduce.command(*test, all_reduce.FP32), servers)
        result["rows"] = as_plain(tuple(all_reduce.parse_rows(reply.text)))
        summary = all_reduce.judge(reply, servers, options["floor"], env_script)
        reply = all_reduce.run_test(host, all_reduce.command(*test, all_reduce.INT32), servers)
        all_reduce.require_right_sums(reply, servers, all_reduce.INT32, env_script)
        module.exit_json(msg=f"{summary} The int32 sums are correct too.", **result)
    except OSError as error:
        module.fail_json(msg=f"The test's hostfile cannot be written: {error}. Free some space there.", **result)
    except AscendError as error:
        module.fail_json(msg=str(error), **result)


if __name__ == "__main__":
    main()
