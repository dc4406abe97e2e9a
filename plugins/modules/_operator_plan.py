#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _operator_plan
short_description: Private to the roles; plans the operator builds and installs on the controller
description: Runs once. A package that cannot be had fails its own servers later, and not this task.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  output_dir: {description: The directory for the controller's copies., type: path, required: true}
"""

EXAMPLES = "# Private: use the roles."
