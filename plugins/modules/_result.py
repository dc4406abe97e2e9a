#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _result
short_description: Private to the roles; gives a host its result
description: Sets the host's facts, or prints the summary and fails a host that the findings point at.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  step: {description: Which of the two., type: str, choices: [facts, report], required: true}
"""

EXAMPLES = "# Private: use the roles."
