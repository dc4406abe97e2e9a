#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_operators
short_description: Private to the roles; plans the operator builds and installs on the controller
description: Runs once. If a package cannot be read or built, its servers fail in a later task.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
options:
  output_dir: {description: The directory that contains the package cache., type: path, required: true}
"""

EXAMPLES = "# Private: use the roles."
