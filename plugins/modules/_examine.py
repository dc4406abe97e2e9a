#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _examine
short_description: Private to the roles; examines the servers and plans their pings
description: Runs once.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  idle:
    description: Whether the cluster should be idle.
    type: bool
    default: false
  pings:
    description: V(sample), V(all) or V(none).
    type: str
    default: sample
"""

EXAMPLES = "# Private: use the roles."
