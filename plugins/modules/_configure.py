#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _configure
short_description: Private to the roles; tunes a server's kernel, or undoes that
description: >-
  Reserves HCCL's ports, and sets the sysctls and the CPU governor, both now and for the next boot. Its action fills
  these options from the plan, and first calls M(npuops.ascend.npu_network) if the network differs.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  state:
    description: V(absent) brings the old values back.
    type: str
    choices: [present, absent]
    required: true
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.tuning import apply_tuning, plan_tuning


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "state": {"type": "str", "choices": ["present", "absent"], "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        host = Host(module.params["root"])
        steps = plan_tuning(host, module.params["state"] == "present")
        if not module.check_mode:
            apply_tuning(host, steps)
    except AscendError as error:
        module.fail_json(msg=str(error))
    before = {step.path: step.before for step in steps}
    after = {step.path: step.after for step in steps}
    module.exit_json(changed=bool(steps), diff=[{"before": before, "after": after}] if steps else [])


if __name__ == "__main__":
    main()
