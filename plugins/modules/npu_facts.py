#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: npu_facts
short_description: Gather facts about a server's Ascend NPUs
version_added: 0.1.0
description:
  - Asks C(npu-smi), C(hccn_tool) and sysfs about the NPUs, all of them at once, and sets C(ansible_facts.ascend).
  - A value that cannot be read is null, and RV(ansible_facts.ascend.unknown) says why. A tool that is missing or
    failing gives a warning, not a failure. A server without NPUs has no devices and a null generation.
  - A busy or silent tool is asked up to five times.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.server.tools
  - npuops.ascend.server.discovery
"""

EXAMPLES = r"""
- name: Gather everything
  npuops.ascend.npu_facts:

- name: Gather only the devices and their addresses
  npuops.ascend.npu_facts:
    subsets: [network]

- name: Show the addresses
  ansible.builtin.debug:
    msg: "{{ ansible_facts.ascend.devices | map(attribute='ip') }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    ascend:
      description: A fact of a subset that was not gathered, or that the hardware does not have, is null.
      type: dict
      contains:
        format: {description: The version of this layout., type: int, sample: 1}
        subsets: {description: What was gathered., type: list, elements: str}
        generation:
          description: V(310), V(310b), V(310p), V(910a), V(a2), V(a3) or V(950); null without an NPU.
          type: str
        host_ip: {description: The server's address., type: str}
        host_interface: {description: The interface that has that address., type: str}
        container_ip: {description: E(POD_IP) inside a Kubernetes pod., type: str}
        driver_version: {description: The driver's version., type: str, sample: 24.1.rc3}
        firmware_version: {description: The installed firmware package's version., type: str}
        cann_version: {description: The version of the CANN that a job loads. That may be NNAE or NNRT., type: str}
        super_pod_id: {description: The A3 super pod that the server is in., type: int}
        dead_cards: {description: How many cards failed to initialise., type: int}
        devices:
          description: The NPUs, in physical order.
          type: list
          elements: dict
          contains:
            physical_id: {description: N of C(/dev/davinciN); what a rank table and C(hccn_tool) take., type: int}
            logic_id: {description: What E(ASCEND_RT_VISIBLE_DEVICES) takes., type: int}
            card_id: {description: What C(npu-smi -i) takes., type: int}
            chip_id: {description: What C(npu-smi -c) takes., type: int}
            name: {description: The chip's name., type: str, sample: 910B3}
            bus_id: {description: The PCI address in lower case., type: str}
            numa_node: {description: The nearest NUMA node., type: int}
            health: {description: "V(OK), V(Warning), V(Alarm), V(Critical) or V(UNKNOWN).", type: str}
            memory_total_mb: {description: "HBM where the chip has it, and DDR otherwise.", type: int}
            memory_used_mb: {description: How much of that is in use., type: int}
            ip: {description: "The RoCE address; IPv4, or failing that IPv6.", type: str}
            vnic_ip: {description: An A3's vNIC address., type: str}
            super_device_id: {description: An A3's SDID., type: int}
            processes:
              description: Up to eight, each with C(pid), C(name), C(memory_mb) and C(container_pid).
              type: list
              elements: dict
        numa_nodes:
          description: Each node's C(id), its C(cpus) as a range string, and its C(distances) to all nodes.
          type: list
          elements: dict
        cpus:
          description:
            - The C(architecture), and as range strings the C(online) CPUs, the C(sockets), and the C(shared_cores)
              that have several threads.
          type: dict
        host_memory_mb:
          description: The server's own memory in MiB, as C(MemTotal) gives it. It is gathered with the CPUs.
          type: int
        pci_npus:
          description: The C(bus_id) and C(numa_node) of each NPU on the PCI bus, even one that a container cannot use.
          type: list
          elements: dict
        links:
          description: C(matrix) holds the kind of link between each two of C(physical_ids), such as V(HCCS).
          type: dict
        unknown:
          description: Why facts are null.
          type: list
          elements: dict
          contains:
            fact: {description: The fact's key., type: str}
            devices: {description: The physical ids; empty for the whole server., type: list, elements: int}
            cause: {description: "V(failed), V(not_set) or V(unsupported).", type: str}
            reason: {description: What happened., type: str}
            fix: {description: What to do about it; may be empty., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.discovery import gather
from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.tools import facts_arguments, failures


def main() -> None:
    module = AnsibleModule(facts_arguments(), supports_check_mode=True)
    options = module.params
    try:
        facts = gather(Host(options["root"], options["timeout"]), options["subsets"], options["host_ip"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    for failure in failures(facts):
        module.warn(failure)
    module.exit_json(changed=False, ansible_facts={"ascend": as_plain(facts)})


if __name__ == "__main__":
    main()
