#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _discover_operators
short_description: Private to the roles; asks a server which operator packages it has
description: Checks the installed files against their checksums.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
options:
  operators: {description: The packages by vendor. The server is sent only the names., type: raw, required: true}
  prune: {description: Whether to remove the releases that are no longer in use., type: bool, required: true}
  config_dir: {description: The directory of C(operators.sh)., type: str, required: true}
  operator_dir: {description: The parent of the vendors' directories., type: str, required: true}
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.records import discover_operators


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "operators": {"type": "raw", "required": True},
        "prune": {"type": "bool", "required": True},
        "config_dir": {"type": "str", "required": True},
        "operator_dir": {"type": "str", "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    try:
        result = discover_operators(
            Host(options["root"]),
            options["config_dir"],
            options["operator_dir"],
            options["operators"],
            options["prune"],
        )
    except AscendError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
