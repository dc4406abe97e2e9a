"""Options of the modules that write one file."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  owner:
    description: The file's owner, as a name or a numeric uid. By default the login user, even under become.
    type: raw
  group:
    description: The file's group, as a name or a numeric gid. By default the owner's own.
    type: raw
  mode:
    description: The file's octal mode, in quotes.
    type: raw
    default: "0640"
  backup:
    description: Keep a time-stamped copy of a file that is replaced or removed.
    type: bool
    default: false
"""
