#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_env
short_description: Write an Ascend C compile environment that fits the server
version_added: 0.1.0
description:
  - Writes C(kernel_build.sh), for C(source). It sets E(TILINGKEY_PARALLEL_JOB) and E(MAX_JOBS), and unsets
    E(TILINGKEY_PAR_COMPILE) and E(ASCENDC_PAR_COMPILE_JOB), which would override the count.
  - The count is one job for each CPU or as many as fit in memory, whichever is less, within the login session's
    cgroup limits and divided by O(concurrent_builds). It is at least 1, and never above CANN's cap.
  - Without a toolchain the file is still written, with a warning.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  config_dir:
    description: The directory for the file.
    type: str
    default: /etc/npuops
  job_memory_gib:
    description: The memory that one compile may need.
    type: float
    default: 4
  reserved_memory_gib:
    description: The memory that builds leave to everything else.
    type: float
    default: 8
  concurrent_builds:
    description: How many builds share the server.
    type: int
    default: 1
  log_dir:
    description: A directory for CANN's own build logs, as E(ASCENDC_BUILD_LOG_DIR).
    type: str
  coverage:
    description: Set E(ASCENDC_COV).
    type: bool
    default: false
  ccache:
    description: Set E(ASCENDC_CCACHE_EXECUTABLE). If C(ccache) is not installed, this only warns.
    type: bool
    default: false
  timeout:
    description: The seconds after which one call of C(npu-smi) or C(ld.lld) is killed.
    type: float
    default: 30
seealso:
  - module: npuops.ascend.kernel_toolchain_info
"""

EXAMPLES = r"""
- name: Size the compiles for two developers who build at once
  npuops.ascend.kernel_env:
    concurrent_builds: 2
    ccache: true
"""

RETURN = r"""
path: {description: The file., returned: success, type: str, sample: /etc/npuops/kernel_build.sh}
jobs: {description: The job count of one build., returned: success, type: int, sample: 14}
variables: {description: What the file exports., returned: success, type: dict}
summary: {description: The count and its reasons in words., returned: success, type: list, elements: str}
toolchain: {description: What M(npuops.ascend.kernel_toolchain_info) returns., returned: success, type: dict}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.build_environment import Settings
from ..module_utils.kernels.inspection import write_environment


def main() -> None:
    settings = {
        "job_memory_gib": {"type": "float", "default": 4},
        "reserved_memory_gib": {"type": "float", "default": 8},
        "concurrent_builds": {"type": "int", "default": 1},
        "log_dir": {"type": "str"},
        "coverage": {"type": "bool", "default": False},
        "ccache": {"type": "bool", "default": False},
    }
    others = {
        "root": {"type": "path", "default": "/"},
        "config_dir": {"type": "str", "default": "/etc/npuops"},
        "timeout": {"type": "float", "default": 30},
    }
    module = AnsibleModule({**settings, **others}, supports_check_mode=True)
    options = module.params
    try:
        host = Host(options["root"], options["timeout"])
        values = {name: options[name] for name in settings if options[name] is not None}
        result, warnings = write_environment(
            host, options["config_dir"], Settings(**values), module.check_mode, module._diff
        )
    except AscendError as error:
        module.fail_json(msg=str(error))
    for warning in warnings:
        module.warn(warning)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
