"""Lists as people type them into a variable, and lists of ids in the kernel's notation: `0-3,8`."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from itertools import groupby
from typing import Any, Iterable

from .errors import AscendError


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


HIGHEST_CPU = 8191
HIGHEST_NPU = 1023
_PART = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


def parse_ids(text: str, highest: int) -> list[int]:
    """Return the ids in ascending order, once each. Raises ValueError."""
    ids: set[int] = set()
    for part in text.split(",") if text.strip() else []:
        match = _PART.fullmatch(part)
        if not match:
            raise ValueError(f"{part.strip()[:40]!r} is neither an id nor a range such as 0-3")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise ValueError(f"the range {first}-{last} runs backwards")
        if last > highest:
            raise ValueError(f"{last} is past the highest id, {highest}")
        ids.update(range(first, last + 1))
    return sorted(ids)


# Servers of one kind have the same lists.
@lru_cache(maxsize=4096)
def is_cpu_list(text: str) -> bool:
    try:
        parse_ids(text, HIGHEST_CPU)
    except ValueError:
        return False
    return True


def read_ids(value: Any, label: str, highest: int = HIGHEST_CPU, kind: str = "CPU numbers") -> tuple[int, ...]:
    """Ids that a user gave: a number, a list, or text."""
    try:
        return tuple(parse_ids(",".join(words(value)), highest))
    except ValueError as failure:
        raise AscendError(f"{label}: {failure}. Write {kind} such as 0-3,6.") from None


def format_ids(ids: Iterable[int]) -> str:
    runs = [[n for _index, n in run] for _key, run in groupby(enumerate(sorted(set(ids))), lambda p: p[1] - p[0])]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
