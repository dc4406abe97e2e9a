#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _install_operators
short_description: Private to the roles; installs and removes operator packages
description:
  - Installs each package beside the one in use, and then rewrites C(operators.sh).
  - A task gives C(plan), the result of C(_plan_operators), in place of O(packages) and O(absent). The action sets
    those, and does not call the module if the server is up to date.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  packages: {description: The desired packages., type: list, elements: dict, required: true}
  absent: {description: The vendors to remove., type: list, elements: str, required: true}
  timeout: {description: The seconds that one installer may take., type: float, required: true}
  prune: {description: Whether to remove the releases that are no longer in use., type: bool, required: true}
  config_dir: {description: The directory of C(operators.sh)., type: str, required: true}
  operator_dir: {description: The parent of the vendors' directories., type: str, required: true}
"""

EXAMPLES = "# Private: use the roles."

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.installing import Installer, Package
from ..module_utils.kernels.logged_command import long_work


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "packages": {"type": "list", "elements": "dict", "required": True},
        "absent": {"type": "list", "elements": "str", "required": True},
        "timeout": {"type": "float", "required": True},
        "prune": {"type": "bool", "required": True},
        "config_dir": {"type": "str", "required": True},
        "operator_dir": {"type": "str", "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params

    def work(host: Host, timeout: float) -> dict[str, Any]:
        installer = Installer(
            host=host,
            config_dir=options["config_dir"],
            operator_dir=options["operator_dir"],
            timeout=timeout,
            prune=options["prune"],
            check_mode=module.check_mode,
            diff_mode=module._diff,
        )
        packages = [Package(**package) for package in options["packages"]]
        return installer.apply(packages, options["absent"])

    try:
        with long_work(options["timeout"]):
            result = work(Host(options["root"]), options["timeout"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
