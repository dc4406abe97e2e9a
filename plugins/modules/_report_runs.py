#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _report_runs
short_description: Private to the roles; reports on the jobs' runs
description: Runs once, on the controller.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  plan: {description: The directory of the plan of a stop., type: str}
  output_dir: {description: Where the status files go., type: path}
"""

EXAMPLES = "# Private: use the roles."
