"""What each kind of module supports."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode, and predicts what it would change.
    support: full
  diff_mode:
    description: In diff mode, shows what it changes.
    support: full
  idempotent:
    description: A second run with the same options changes nothing.
    support: full
"""

    READS_ONLY = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: It changes nothing.
  diff_mode:
    description: In diff mode, shows what it changes.
    support: N/A
    details: It changes nothing.
  idempotent:
    description: A second run with the same options changes nothing.
    support: full
"""
