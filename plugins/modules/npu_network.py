#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: npu_network
short_description: Configure the network ports of a server's NPUs
version_added: 0.1.0
description:
  - Sets what is given and differs, through C(hccn_tool), and reads it back. Works on 910A, A2 and A3, and is skipped
    on other hardware.
  - A setting differs if the NPU or C(/etc/hccn.conf) has another value. That file is backed up first.
  - After C(pfc) or C(dscp_to_tc) it waits up to 60 s for the link. While a link is down, C(pfc) cannot be read, so the
    module trusts C(/etc/hccn.conf) and warns.
  - A new address is refused if it would delete a route in C(/etc/hccn.conf), or leave the old address in a route, a
    rule or an ARP entry there. O(force) does not change that.
  - A second run on the same server at the same time is refused.
  - It sees one server. The role P(npuops.ascend.npu_network#role) also allocates addresses, and keeps them unique
    across servers.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  devices:
    description: The desired settings of each NPU. What is left out stays as it is.
    type: list
    elements: dict
    required: true
    suboptions:
      physical_id:
        description: The NPU, as N of C(/dev/davinciN).
        type: int
        required: true
      address:
        description: An IPv4 or IPv6 address with its prefix, such as V(10.20.0.5/16). NPUs may swap addresses.
        type: str
      gateway:
        description: The default gateway. A 910A keeps one for NPUs 0-3 and one for NPUs 4-7.
        type: str
      netdetect:
        description: The address that the NPU probes to tell its net health.
        type: str
      mtu:
        description: The port's MTU, from 1280 to 9702.
        type: int
      tls:
        description: The TLS switch. NPUs that differ in it cannot connect.
        type: bool
      pfc:
        description: Priority flow control, as a flag for each of the eight priorities, such as V(0,0,0,0,1,0,0,0).
        type: raw
      dscp_to_tc:
        description: A mapping from DSCP (0-63) to traffic class (0-3).
        type: dict
  force:
    description: Change an NPU even though processes run on it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Address two NPUs
  npuops.ascend.npu_network:
    devices:
      - {physical_id: 0, address: 10.20.0.2/16, gateway: 10.20.0.1}
      - {physical_id: 1, address: 10.20.0.3/16, gateway: 10.20.0.1, mtu: 8192}
"""

RETURN = r"""
changes:
  description:
    - Each setting that differed, with C(physical_id), C(setting), C(before) and C(after).
    - C(after) is null for a gateway that is removed because it is outside the new subnet.
  returned: success
  type: list
  elements: dict
backup_file:
  description: The copy of the old C(/etc/hccn.conf).
  returned: when something was set
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.network.configure import Configured, PartlyDoneError, as_diff, configure
from ..module_utils.tools import tool_arguments


def main() -> None:
    device = {
        "physical_id": {"type": "int", "required": True},
        "address": {"type": "str"},
        "gateway": {"type": "str"},
        "netdetect": {"type": "str"},
        "mtu": {"type": "int"},
        "tls": {"type": "bool"},
        "pfc": {"type": "raw"},
        "dscp_to_tc": {"type": "dict"},
    }
    arguments = {
        **tool_arguments(),
        "devices": {"type": "list", "elements": "dict", "required": True, "options": device},
        "force": {"type": "bool", "default": False},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    try:
        host = Host(options["root"], options["timeout"])
        outcome = configure(host, options["devices"], options["force"], module.check_mode)
    except AscendError as error:
        module.fail_json(msg=str(error), changed=isinstance(error, PartlyDoneError))
    done = outcome or Configured()
    for warning in done.warnings:
        module.warn(warning)
    result = {"changed": bool(done.changes), "changes": as_plain(tuple(done.changes)), "diff": as_diff(done.changes)}
    if done.backup:
        result["backup_file"] = done.backup
    if outcome is None:
        result.update(skipped=True, msg="This hardware has no ports that hccn_tool configures.")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
