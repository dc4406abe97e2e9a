#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _build_operators
short_description: Private to the roles; builds operator packages
description:
  - Builds one package, unless the server still has it.
  - A task gives C(plan), the result of C(_plan_operators), in place of O(release), O(recipe), O(sources), O(checksum)
    and O(fetch_dir). The action sets those, and calls the module once for each package, or never in check mode.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  release: {description: The package's release id., type: str, required: true}
  recipe: {description: "The vendor, the chip and the options.", type: dict, required: true}
  sources: {description: The project's archive on the server., type: str}
  checksum: {description: That archive's SHA-256., type: str}
  variables: {description: What C(kernel_build.sh) exports., type: dict, required: true}
  fetch_dir: {description: A directory from which the login user can fetch the package., type: str, required: true}
  operator_dir: {description: The parent of the vendors' directories., type: str, required: true}
  timeout: {description: The seconds that the build may take., type: float, required: true}
"""

EXAMPLES = "# Private: use the roles."

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.kernels.building import Build, provide_package
from ..module_utils.kernels.logged_command import long_work
from ..module_utils.kernels.project import Recipe
from ..module_utils.kernels.vendor_directory import VendorDirectory


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "release": {"type": "str", "required": True},
        "recipe": {"type": "dict", "required": True},
        "sources": {"type": "str"},
        "checksum": {"type": "str"},
        "variables": {"type": "dict", "required": True},
        "fetch_dir": {"type": "str", "required": True},
        "operator_dir": {"type": "str", "required": True},
        "timeout": {"type": "float", "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params

    def work(host: Host, timeout: float) -> dict[str, Any]:
        recipe = Recipe(**options["recipe"])
        build = Build(
            directory=VendorDirectory(options["operator_dir"], recipe.vendor),
            release=options["release"],
            recipe=recipe,
            variables=options["variables"],
            timeout=timeout,
            sources=options["sources"],
            sources_checksum=options["checksum"],
        )
        return provide_package(host, build, options["fetch_dir"], module.check_mode)

    try:
        with long_work(options["timeout"]):
            result = work(Host(options["root"]), options["timeout"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
