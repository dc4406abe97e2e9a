"""Lists as people type them into a variable or an option."""

from __future__ import annotations

import re
import unicodedata
from typing import Any


def in_ascii(text: str) -> str:
    """A Chinese keyboard types full-width digits and marks, and has a comma of its own for lists."""
    return unicodedata.normalize("NFKC", text).replace("\u3001", ",")


def words(value: Any) -> list[str]:
    """The items of a list, or of text such as `a, b`, `a b` or `["a", "b"]`. Not for paths or host patterns."""
    text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else "" if value is None else str(value)
    text = in_ascii(text).strip()
    if text[:1] + text[-1:] == "[]":
        text = text[1:-1]
    # The blanks of a range, as in 0 - 3, divide nothing.
    return re.findall(r"""[^,'" ]+""", re.sub(" ?- ?", "-", " ".join(text.split())))
