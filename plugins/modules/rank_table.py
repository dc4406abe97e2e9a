#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rank_table
short_description: Write a valid HCCL rank table to a server
version_added: 0.1.0
description:
  - Builds a table from facts, or takes a given one, checks it on the controller, and writes it atomically.
    A table with an error is refused, and the old file stays.
  - A given table is written clean where its meaning is plain. That covers a byte order mark, UTF-16, comments,
    trailing commas, full-width punctuation, and numbers where HCCL wants strings.
  - A symbolic link at O(path) is replaced by a file, since torch_npu and MindIE do not follow one.
  - The servers of one task share the building and checking, and a table of over 100 KiB is sent only to those that
    lack it. The role P(npuops.ascend.rank_table#role) also refuses dead servers and reads every table back.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.table_check
  - npuops.ascend.written_file
options:
  path:
    description:
      - Where the table goes; missing directories are made.
      - HCCL opens only a path that ends in C(.json) and holds no C(.json) before that.
    type: str
    required: true
    aliases: [dest]
  state:
    description: Whether the file should exist. With V(present), give one of O(hosts), O(table) and O(src).
    type: str
    choices: [present, absent]
    default: present
  hosts:
    description:
      - Build the table as the role does for a job of these servers; a list of hosts and groups, or a pattern.
      - The servers need the facts of M(npuops.ascend.npu_facts), and their C(ascend_*) variables apply.
        Gather in the same play and without C(ignore_unreachable), or a dead server's cached facts count as fresh.
    type: raw
  devices:
    description: With O(hosts), the physical ids of the NPUs to use, as a list or a range string. By default, all.
    type: raw
  table:
    description: The table, as a mapping or as JSON text.
    type: raw
  src:
    description: A file that holds the table. It may be O(path) itself.
    type: str
  remote_src:
    description: Whether O(src) is on the server, and not on the controller.
    type: bool
    default: false
seealso:
  - module: npuops.ascend.rank_table_info
"""

EXAMPLES = r"""
- name: Gather the facts
  npuops.ascend.npu_facts:
    subsets: [network, super_pod]

- name: Write a table of the first four NPUs of each server
  npuops.ascend.rank_table:
    path: /data/train/hccl.json
    hosts: ascend
    devices: 0-3

- name: Rewrite a hand-written table as a clean one
  npuops.ascend.rank_table:
    path: /data/ranktable.json
    src: /data/ranktable.json
    remote_src: true
    framework: mindie
    owner: 1001
    backup: true
"""

RETURN = r"""
path:
  description: The table's path.
  returned: success
  type: str
checksum:
  description: The SHA-256 of the table.
  returned: when O(state=present)
  type: str
findings:
  description: The warnings, and on a refusal the errors, as M(npuops.ascend.rank_table_info) gives them.
  returned: when the table was checked
  type: list
  elements: dict
repairs:
  description: The kinds of slip that were put right.
  returned: when O(state=present)
  type: list
  elements: str
  sample: [comment, trailing-comma]
backup_file:
  description: The copy of the old file.
  returned: when one was made
  type: str
"""
