#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: npu_ping_info
short_description: Ping from a server's NPUs
version_added: 0.1.0
description:
  - Pings through C(hccn_tool). All NPUs ping at once, each of them one target after the other.
  - A lost ping is a result, not a failure.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  pings:
    description: What to ping.
    type: list
    elements: dict
    required: true
    suboptions:
      physical_id:
        description: The NPU that pings.
        type: int
        required: true
      address:
        description: The target's RoCE address, or for V(hccs) its vNIC address.
        type: str
        required: true
      kind:
        description: The fabric to ping over. V(hccs) pings inside an A3 super pod, and needs root.
        type: str
        choices: [roce, hccs]
        default: roce
"""

EXAMPLES = r"""
- name: Ping the gateway from NPU 0
  npuops.ascend.npu_ping_info:
    pings:
      - {physical_id: 0, address: 10.20.0.1}
  register: pinged
  failed_when: pinged is failed or not pinged.pings[0].received
"""

RETURN = r"""
pings:
  description: The given pings, in their order, with their results.
  returned: success
  type: list
  elements: dict
  contains:
    sent: {description: The packets sent; null with an error., type: int}
    received: {description: The packets answered; null with an error., type: int}
    error: {description: Why the tool could not ping; otherwise null., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.installation import Installation
from ..module_utils.network.desired import plain_address
from ..module_utils.network.ping import Ping, ping_all
from ..module_utils.tools import Tools, tool_arguments


def main() -> None:
    ping = {
        "physical_id": {"type": "int", "required": True},
        "address": {"type": "str", "required": True},
        "kind": {"type": "str", "choices": ["roce", "hccs"], "default": "roce"},
    }
    arguments = {**tool_arguments(), "pings": {"type": "list", "elements": "dict", "required": True, "options": ping}}
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        host = Host(module.params["root"], module.params["timeout"])
        pings = []
        for entry in module.params["pings"]:
            address = plain_address(entry["address"], "address")
            pings.append(Ping(entry["physical_id"], str(address), entry["kind"]))
    except AscendError as error:
        module.fail_json(msg=str(error))
    results = ping_all(Tools(host, Installation(host)), pings)
    module.exit_json(changed=False, pings=as_plain(tuple(results)))


if __name__ == "__main__":
    main()
