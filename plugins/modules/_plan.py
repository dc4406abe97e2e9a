#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan
short_description: Private to the roles; plans every job on the controller
description: Runs once. It records faults in the plan and does not fail, since that would stop every server.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  parts: {description: The parts of a bring-up to plan., type: list, elements: str, required: true}
  fail_on: {description: What fails the run., type: str, choices: [error, warning, never], default: error}
"""

EXAMPLES = "# Private: use the roles."
