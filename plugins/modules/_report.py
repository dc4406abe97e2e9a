#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _report
short_description: Private to the roles; writes the report of a check
description: Runs once, and sets the exit status.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
options:
  plan:
    description: The directory that the plan lies in.
    type: str
    required: true
  output_dir:
    description: The directory for the report.
    type: path
    required: true
  waived_rules:
    description: The rules whose findings do not count.
    type: list
    elements: str
    default: []
"""

EXAMPLES = "# Private: use the roles."
