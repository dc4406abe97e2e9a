#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: memory_group
short_description: Check GE's memory pools against the NPUs, and write the option
version_added: 0.1.0
description:
  - CANN's Graph Engine (GE) creates its memory groups at run time from the option C(ge.flowGraphMemMaxSize), and a
    bad value fails only then.
  - Refuses what GE would, and a group larger than the smallest NPU's memory. Warns if it exceeds what is free now,
    and if every pool has a limit.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
  - npuops.ascend.written_file
options:
  pools:
    description: The pools, in any form that P(npuops.ascend.memory_pools#filter) takes.
    type: raw
    required: true
  path:
    description:
      - Write the option to this file, in the format of a job's C(ge_options.json).
      - Without it, the pools are only checked.
    type: str
  devices:
    description: The physical ids of the NPUs, as a list or a range string.
    type: raw
    default: all
"""

EXAMPLES = r"""
- name: Check that the pools fit
  npuops.ascend.memory_group:
    pools: 8GiB:2MiB,2GiB

- name: Write the option
  npuops.ascend.memory_group:
    pools:
      - {size: 8GiB, alloc_limit: 2MiB}
      - {size: 2GiB}
    path: /data/train/ge_options.json
"""

RETURN = r"""
option:
  description: The value in GE's syntax.
  returned: success
  type: str
  sample: 8589934592:2097152,2147483648
group_kb:
  description: The group's size, as GE rounds it.
  returned: success
  type: int
pools:
  description: Each pool's C(size_kb) and C(alloc_limit_kb).
  returned: success
  type: list
  elements: dict
findings:
  description: The warnings, and on a refusal the errors.
  returned: when the pools were compared with the NPUs
  type: list
  elements: dict
"""
