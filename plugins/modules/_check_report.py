#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _check_report
short_description: Private to the roles; writes a check's report
description: Runs once, after the pings.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
options:
  plan: {description: The directory of the run's store., type: str, required: true}
  output_dir: {description: The directory on the controller to write to., type: path}
"""

EXAMPLES = "# Private: use the roles."
