#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _survey
short_description: Private to the roles; gathers what a plan needs from a server
description: Does what M(npuops.ascend.npu_facts) does, and in the same call lists the tables that the server holds.
author: The npuops.ascend contributors
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.server.discovery
options:
  config_dir:
    description: The folder that holds the jobs' folders.
    type: str
    required: true
"""

EXAMPLES = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.facts_module import facts_arguments, gather_facts
from ..module_utils.held_tables import held_tables


def main() -> None:
    arguments = dict(facts_arguments(), config_dir={"type": "str", "required": True})
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        host, facts = gather_facts(module.params)
    except AscendError as error:
        module.fail_json(msg=str(error))
    tables = held_tables(host, module.params["config_dir"], facts.host_ip)
    module.exit_json(changed=False, ansible_facts={"ascend": as_plain(facts)}, tables=tables)


if __name__ == "__main__":
    main()
