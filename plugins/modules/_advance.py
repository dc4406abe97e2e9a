#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _advance
short_description: Private to the roles; begins a workflow, or gives it the servers' answers
description: It runs once, on the controller. Register its result as C(_ascend_run).
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
options:
  workflow: {description: The workflow to begin., type: str}
  role:
    description: The role that runs it. Without O(workflow), the names of that role's variables are only checked.
    type: str
"""

EXAMPLES = "# Private: use the roles."
