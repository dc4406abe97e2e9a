#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _capture_archive
short_description: Private to the playbooks; writes the archive of a capture
description: Runs once, and names the servers that gave no answer.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes
options:
  output_dir: {description: The directory on the controller to write to., type: path}
"""

EXAMPLES = "# Private: use the roles."
