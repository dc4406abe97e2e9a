#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _check_variables
short_description: Private to the roles; refuses misspelled variables
description: Runs once, on the controller, and reads the names of every host's variables.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
"""

EXAMPLES = "# Private: use the roles."
