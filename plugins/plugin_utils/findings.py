"""The one type in which every check reports."""

from __future__ import annotations

import difflib
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..module_utils.errors import AscendError
from ..module_utils.lists import format_ids

T = TypeVar("T")

ERROR = "error"
WARNING = "warning"

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 70


@dataclass(frozen=True)
class Finding:
    """`device` is a physical id, `path` a JSON pointer, and `code` the error code that HCCL would print.

    `hosts` takes the place of `host` where one fault lies with several servers.
    """

    severity: str
    rule: str
    message: str
    fix: str
    job: str | None = None
    host: str | None = None
    device: int | None = None
    path: str | None = None
    line: int | None = None
    code: str | None = None
    hosts: Sequence[str] | None = None

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def __str__(self) -> str:
        places = (self.job and f"job {self.job}", self.host, self.line and f"line {self.line}", self.path)
        where = ", ".join(place for place in places if place)
        return f"{where + ': ' if where else ''}{self.message} {self.fix}".rstrip()


class RefusedError(AscendError):
    """A refusal that carries its findings."""

    def __init__(self, headline: str, findings: list[Finding]) -> None:
        reasons = errors(findings) or findings
        more = [f"{len(reasons) - 20} more findings are not shown."] if len(reasons) > 20 else []
        super().__init__("\n".join([headline, *map(str, reasons[:20]), *more]))
        self.findings = findings


def error(rule: str, message: str, fix: str, **where: Any) -> Finding:
    return Finding(ERROR, rule, message, fix, **where)


def warning(rule: str, message: str, fix: str, **where: Any) -> Finding:
    return Finding(WARNING, rule, message, fix, **where)


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == ERROR]


def short_repr(value: object) -> str:
    """A user's value, cut to a length that suits a message."""
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    text = _SHORT.repr(value)
    return text if len(text) <= 160 else f"{text[:157]}..."


def join_names(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def npus(ids: Collection[int]) -> str:
    return f"NPU{'' if len(ids) == 1 else 's'} {format_ids(ids)}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A question that names the nearest choice, with a blank after it; or nothing."""
    nearest = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f"Did you mean {nearest[0]}? " if nearest else ""


def repeats(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """Each item whose key came before, with the first that had it. A key of None never repeats."""
    first: dict[Hashable, T] = {}
    for item in items:
        value = key(item)
        if value is not None and value in first:
            yield item, first[value]
        first.setdefault(value, item)


def minority(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """Each item whose key is not the most common one, with an item that has that one. None is passed over."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    groups.pop(None, None)
    largest = max(groups.values(), key=len, default=[])
    return ((item, largest[0]) for group in groups.values() if group is not largest for item in group)
