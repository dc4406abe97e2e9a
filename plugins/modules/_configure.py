#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _configure
short_description: Private to the roles; applies a server's planned network and tuning
description: Makes no remote call for a network that is as planned.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  plan:
    description: The directory that the plan lies in.
    type: str
    required: true
"""

EXAMPLES = "# Private: use the roles."
