# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _words
short_description: Private to the roles; a list as people type it
description: Returns the words of a list, or of text such as V(a, b), in lower case.
author: The npuops.ascend contributors (!UNKNOWN)
options:
  _terms:
    description: The list or the text.
    required: true
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils.lists import words
from ..plugin_utils.options import plain


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[str]:
        return [word.lower() for word in words(plain(terms[0]))]
