#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rank_table_info
short_description: Check an HCCL rank table file
version_added: 0.1.0
description:
  - Reports everything in a table that HCCL would reject, misread or hang on, each with its fix.
  - Also checks the file's name, owner and mode, and that it is not a symbolic link.
  - It fails only if the file cannot be read. To fail on a faulty table, test RV(valid).
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.table_check
  - npuops.ascend.table_check.circumstances
options:
  path:
    description: The table's file.
    type: str
    required: true
  remote_src:
    description: Whether the file is on the server, and not on the controller.
    type: bool
    default: true
  owner:
    description: The user or uid that runs the job, and so should own the file.
    type: raw
seealso:
  - plugin: npuops.ascend.rank_table_findings
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Check a server's table against its hardware
  npuops.ascend.rank_table_info:
    path: /data/ranktable.json
    framework: mindie
    facts: "{{ ansible_facts.ascend }}"
  register: checked
  failed_when: checked is failed or not checked.valid

- name: Check a file on the controller
  npuops.ascend.rank_table_info:
    path: hccl.json
    remote_src: false
    generation: a2
  run_once: true
"""

RETURN = r"""
valid:
  description: Whether no finding is an error.
  returned: success
  type: bool
format:
  description:
    - The kind of table.
    - V(1.0), V(1.1), V(1.2), V(2.0), V(group_list), V(mindie_global) or V(vllm_prefill_decode).
    - Null if the file is not a JSON object.
  returned: success
  type: str
findings:
  description: What is wrong. C(host), C(device), C(path), C(line) and C(code) are present where they apply.
  returned: success
  type: list
  elements: dict
  contains:
    severity: {description: V(error) or V(warning)., type: str}
    rule: {description: A stable name., type: str, sample: duplicate-address}
    message: {description: What is wrong., type: str}
    fix: {description: What to do., type: str}
    host: {description: The server., type: str}
    device: {description: The NPU's physical id., type: int}
    path: {description: A JSON pointer., type: str, sample: /server_list/1/device/0/device_ip}
    line: {description: The line in the file., type: int}
    count: {description: "Past 100 findings of a rule, the number of the rest, which this one replaces.", type: int}
    hosts: {description: "With C(count), the servers of those findings.", type: list, elements: str}
    code: {description: The error code that HCCL would print., type: str, sample: EI0014}
"""
