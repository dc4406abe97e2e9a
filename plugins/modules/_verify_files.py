#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _verify_files
short_description: Private to the roles; reads a server's files back
description: Runs one shell command, or none if no job of the server changed anywhere.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  plan: {description: The directory of the run's store., type: str, required: true}
"""

EXAMPLES = "# Private: use the roles."
