#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_stop
short_description: Private to the roles; decides which jobs to stop
description: Runs once, on the controller.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  grace: {description: The value of C(ascend_stop_timeout) to check., type: raw}
"""

EXAMPLES = "# Private: use the roles."
