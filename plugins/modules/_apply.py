#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _apply
short_description: Private to the roles; gives a server its planned files
description: Makes one remote call, or none if the plan has nothing for the server.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
options:
  plan:
    description: The directory that the plan lies in.
    type: str
    required: true
  config_dir:
    description: The directory that holds the jobs' directories.
    type: str
    required: true
  backup:
    description: Keep a copy of each file that is replaced or removed.
    type: bool
    default: false
"""

EXAMPLES = "# Private: use the roles."
