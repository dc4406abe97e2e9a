#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_all_reduce
short_description: Private to the roles; plans the all-reduce test
description: Runs once. It names the server that starts the test, or records why the test cannot run.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
"""

EXAMPLES = "# Private: use the roles."
