"""File names are UTF-8 whatever the server's locale, as they are for Ansible's own modules and in our scripts."""

from __future__ import annotations

import os
import re


def on_disk(text: str) -> str:
    """What Python must be given for that. Under zh_CN.GBK it would otherwise make another folder."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def as_text(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape")


def is_utf8(text: str) -> bool:
    """Not so with a stray byte or half of a surrogate pair. Ansible refuses a result that holds such text."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)
