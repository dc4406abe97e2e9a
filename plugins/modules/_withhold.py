#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _withhold
short_description: Private to the roles; holds back the jobs of servers whose network failed
description: Runs once, between the network and the files.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  plan:
    description: The directory that the plan lies in.
    type: str
    required: true
"""

EXAMPLES = "# Private: use the roles."
