#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cpu_binding
short_description: Plan the CPUs of each NPU
version_added: 0.1.0
description:
  - Gives every NPU of the server CPUs of its own NUMA node, and returns the share of the chosen NPUs.
  - The plan covers the whole server, so an NPU's CPUs do not depend on O(devices).
  - It pins nothing. M(npuops.ascend.process_affinity) and the launch files do.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
  - npuops.ascend.written_file
options:
  path:
    description: Also write the result to this file, in the format of a job's C(cpu_binding.json).
    type: str
  devices:
    description: The physical ids of the NPUs, as a list or a range string.
    type: raw
    default: all
  ratio:
    description: The part of each NUMA node's CPUs that its NPUs share, above 0 and up to 1.
    type: raw
    default: 0.5
  cpus_per_npu:
    description: A fixed number of CPUs for each NPU, in place of O(ratio).
    type: raw
  reserved_cpus:
    description: CPUs that no NPU gets, as a list or a range string.
    type: raw
  borrow_cpus:
    description: Also use the CPUs of NUMA nodes that have no NPU. Each joins the nearest node that has one.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Give four NPUs eight CPUs each, and keep CPUs 0-3 for the system
  npuops.ascend.cpu_binding:
    path: /data/train/cpu_binding.json
    devices: 4-7
    cpus_per_npu: 8
    reserved_cpus: 0-3
"""

RETURN = r"""
devices:
  description: Each NPU's C(physical_id), its C(cpus), and the C(numa_node) that it was planned on.
  returned: success
  type: list
  elements: dict
  sample: [{physical_id: 0, numa_node: 6, cpus: 144-149}]
"""
