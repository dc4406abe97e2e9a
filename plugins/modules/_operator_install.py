#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _operator_install
short_description: Private to the roles; gives a server its planned operator packages
description: Makes one remote call, or none if the server is up to date.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  plan: {description: The directory that the plan lies in., type: str, required: true}
  files_are_current: {description: Whether C(operators.sh) is as it was written., type: bool, required: true}
  prune: {description: Whether releases that are no longer in use are to go., type: bool, required: true}
  config_dir: {description: The directory of C(operators.sh)., type: str, required: true}
  operator_dir: {description: The directory that holds the vendors' directories., type: str, required: true}
  timeout: {description: The seconds that one installer may take., type: float, required: true}
"""

EXAMPLES = "# Private: use the roles."
