#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _write_files
short_description: Private to the collection; writes and removes files atomically
description: >-
  Compares by checksum, so that a server which has a file is not sent it. Its action fills these options from the plan.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.login
options:
  files:
    description: The desired files.
    type: list
    elements: dict
    required: true
  contents:
    description: Packed content by checksum.
    type: dict
    default: {}
  backup:
    description: Keep a copy of each file that is replaced or removed.
    type: bool
    default: false
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.accounts import login_arguments, login_user_id
from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.managed_file import Delivery, DesiredFile


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "files": {"type": "list", "elements": "dict", "required": True},
        # It holds the values of the jobs' env.
        "contents": {"type": "dict", "default": {}, "no_log": True},
        "backup": {"type": "bool", "default": False},
        **login_arguments(),
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    try:
        host = Host(options["root"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    delivery = Delivery(
        host,
        options["contents"],
        lambda: login_user_id(host, options["became"], options["login_user"]),
        module.check_mode,
        module._diff,
        options["backup"],
    )
    results = [delivery.deliver(DesiredFile(**desired)) for desired in options["files"]]
    module.exit_json(changed=any(result["changed"] for result in results), files=results)


if __name__ == "__main__":
    main()
