#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_toolchain_info
short_description: Report a server's Ascend C toolchain, and the job count that CANN would choose
version_added: 0.1.0
description:
  - Finds CANN in C(cann) or C(ascend-toolkit), beside the driver or in C(/usr/local/Ascend).
  - Without a toolkit, it reports NNAE or NNRT, which cannot compile.
  - RV(cann_jobs) and RV(shadowing_linker) follow the task's environment. Use the keyword C(environment) to try another.
  - A missing tool or a shadowing linker gives a warning, not a failure.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
options:
  tiling_keys:
    description: How many tiling keys the operator has, which limits CANN's default. Without it, many are assumed.
    type: int
  timeout:
    description: The seconds after which one call of C(npu-smi) or C(ld.lld) is killed.
    type: float
    default: 30
seealso:
  - module: npuops.ascend.kernel_env
"""

EXAMPLES = r"""
- name: Ask what CANN makes of an old build script's setting
  npuops.ascend.kernel_toolchain_info:
  environment:
    ASCENDC_PAR_COMPILE_JOB: "1"
  register: toolchain

- name: Show the count and the reason
  ansible.builtin.debug:
    var: toolchain.cann_jobs
"""

RETURN = r"""
architecture: {description: The CPU's architecture., returned: success, type: str, sample: aarch64}
soc: {description: CANN's short name for the chip., returned: success, type: str, sample: ascend910b}
cann_home: {description: CANN's directory., returned: success, type: str, sample: /usr/local/Ascend/cann}
cann_version: {description: CANN's version., returned: success, type: str}
set_env: {description: CANN's C(set_env.sh)., returned: success, type: str}
tools:
  description: The path, or null, of CANN's own C(bisheng), C(ccec) and C(ld.lld), and of C(ar), C(make) and C(ccache).
  returned: success
  type: dict
shadowing_linker:
  description: The first C(ld.lld) on E(PATH), if it cannot link kernels and so hides Huawei's; otherwise null.
  returned: success
  type: str
sanitizer_stubs: {description: Whether CANN has the sanitizer's libraries., returned: success, type: bool}
resources:
  description: What the login session may use.
  returned: success
  type: dict
  contains:
    cpus: {description: The online CPUs in the affinity mask., type: int}
    memory_bytes: {description: The total memory., type: int}
    cpu_limit: {description: "The cgroup's quota in CPUs, or null.", type: float}
    memory_limit_bytes: {description: "The cgroup's limit, or null.", type: int}
cann_jobs:
  description: The compiles that CANN would start at once for one operator.
  returned: success
  type: dict
  contains:
    count: {description: "Null if CANN would raise an error, or if an unknown chip decides.", type: int}
    cap: {description: The most that CANN allows on this server., type: int}
    reason: {description: "Why, in words.", type: str}
unknown:
  description: Why RV(soc), RV(cann_home) or RV(cann_version) is null.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.inspection import inspect


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "tiling_keys": {"type": "int", "no_log": False},
        "timeout": {"type": "float", "default": 30},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        inspection = inspect(Host(module.params["root"], module.params["timeout"]), module.params["tiling_keys"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    for warning in inspection.warnings():
        module.warn(warning)
    module.exit_json(changed=False, **inspection.as_dict())


if __name__ == "__main__":
    main()
