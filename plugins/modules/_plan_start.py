#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_start
short_description: Private to the roles; decides which jobs start on which servers
description: Runs once, on the controller.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  restart: {description: Stop a running job first., type: bool, default: false}
  timeout: {description: The value of C(ascend_start_timeout) to check., type: raw}
  grace: {description: The value of C(ascend_stop_timeout) to check., type: raw}
"""

EXAMPLES = "# Private: use the roles."
