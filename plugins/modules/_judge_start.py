#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _judge_start
short_description: Private to the roles; says whether to wait for the started jobs, and reports on them
description: Runs once, on the controller.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  plan: {description: The directory of the plan., type: str, required: true}
  output_dir: {description: Where the status files go., type: path}
  wait: {description: What to wait for., type: str, choices: [ready, exit, none], default: ready}
  timeout: {description: The seconds that a service has to become ready., type: float, default: 3600}
"""

EXAMPLES = "# Private: use the roles."
