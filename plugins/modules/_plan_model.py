#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_model
short_description: Private to the role plan_model; says whether a model fits
description: Runs once, on the controller. It fails if the model does not fit.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
options:
  path:
    description: The model's C(config.json), or its directory.
    type: str
  host:
    description: The host on which O(path) lies, and to which the task is delegated. By default the controller.
    type: str
  discovered:
    description: Whether to plan for the play's servers.
    type: bool
    required: true
  workload:
    description: The options of P(npuops.ascend.plan_model#filter) that are about the model.
    type: dict
    required: true
  cluster:
    description: Those that describe the cluster.
    type: dict
    required: true
"""

EXAMPLES = "# Private: use the roles."
