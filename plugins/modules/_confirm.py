#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _confirm
short_description: Private to the roles; reads back a server's files after a write
description: Makes one shell call on each server of a job that changed, or none.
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
