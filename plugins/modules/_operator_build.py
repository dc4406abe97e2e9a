#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _operator_build
short_description: Private to the roles; has a server build its planned packages
description: Makes one remote call for each package, and none in check mode.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  plan: {description: The directory that the plan lies in., type: str, required: true}
  variables: {description: What C(kernel_build.sh) exports on this server., type: dict, required: true}
  output_dir: {description: The directory for the controller's copies., type: path, required: true}
  operator_dir: {description: The directory that holds the vendors' directories., type: str, required: true}
  timeout: {description: The seconds that one build may take., type: float, required: true}
"""

EXAMPLES = "# Private: use the roles."
