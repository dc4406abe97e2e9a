#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _conclude
short_description: Private to the roles; reports on a run and sets its exit status
description: Runs once. It also writes the controller's copies.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
options:
  plan:
    description: The directory that the plan lies in.
    type: str
    required: true
  output_dir:
    description: The directory for the controller's copies.
    type: path
    required: true
"""

EXAMPLES = "# Private: use the roles."
