#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _read_table
short_description: Private to the collection; reads a rank table's file
description: Returns the packed content, the owner, the mode and whether the file is a link.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
options:
  path:
    description: The file.
    type: path
    required: true
  owner:
    description: A user whose uid to look up too.
    type: str
"""

EXAMPLES = "# Private: use the roles."

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.host import Host
from ..module_utils.table_file import read_table_file


def main() -> None:
    arguments = {
        "root": {"type": "path", "default": "/"},
        "path": {"type": "path", "required": True},
        "owner": {"type": "str"},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        found = read_table_file(Host(module.params["root"]), module.params["path"], module.params["owner"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **found)


if __name__ == "__main__":
    main()
