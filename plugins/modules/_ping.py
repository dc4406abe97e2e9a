#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _ping
short_description: Private to the roles; runs a server's planned pings
description: Calls M(npuops.ascend.npu_ping_info), and keeps the results for the report.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  plan: {description: The directory of the run's store., type: str, required: true}
"""

EXAMPLES = "# Private: use the roles."
