#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _operator_survey
short_description: Private to the roles; asks a server which operator packages it holds
description: Checks the installed files against their checksums.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
options:
  operators: {description: The packages by vendor. The server is sent only the names., type: raw, required: true}
  prune: {description: Whether releases that are no longer in use are to go., type: bool, required: true}
  config_dir: {description: The directory of C(operators.sh)., type: str, required: true}
  operator_dir: {description: The directory that holds the vendors' directories., type: str, required: true}
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.existing import survey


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
        places = (options["config_dir"], options["operator_dir"])
        held = survey(Host(options["root"]), *places, options["operators"], options["prune"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **held)


if __name__ == "__main__":
    main()
