"""`Finding`, the one type in which every check reports, and the helpers that checks use to find and word problems."""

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

_MOST_FINDINGS_SHOWN = 20

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 70


@dataclass(frozen=True)
class Finding:
    """One problem, with its fix and its place.

    `device` is a physical id, `path` a JSON pointer, and `code` the error code that HCCL would print.
    `hosts` takes the place of `host` where one fault lies with several servers.
    `caused_by` names other servers whose own fault leads to this one. They fail for it, and no report stores it.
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
    caused_by: Sequence[str] = ()

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None and key != "caused_by"}

    def __str__(self) -> str:
        places = []
        if self.job:
            places.append(f"job {self.job}")
        if self.host:
            places.append(self.host)
        if self.line:
            places.append(f"line {self.line}")
        if self.path:
            places.append(self.path)
        text = f"{self.message} {self.fix}"
        if places:
            text = f"{', '.join(places)}: {text}"
        return text.rstrip()


class RefusedError(AscendError):
    """A refusal that carries its findings."""

    def __init__(self, headline: str, findings: list[Finding]) -> None:
        reasons = errors(findings) or findings
        lines = [headline, *map(str, reasons[:_MOST_FINDINGS_SHOWN])]
        if len(reasons) > _MOST_FINDINGS_SHOWN:
            lines.append(f"{len(reasons) - _MOST_FINDINGS_SHOWN} more findings are not shown.")
        super().__init__("\n".join(lines))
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
    """Names for a message: `a, b and 3 more`."""
    texts = list(map(str, names))
    joined = ", ".join(texts[:most])
    if len(texts) > most:
        joined += f" and {len(texts) - most} more"
    return joined


def plural(number: int, noun: str) -> str:
    """A count for a message: `1 server`, or `2 servers`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def npus(ids: Collection[int]) -> str:
    """Physical ids for a message: `NPU 3`, or `NPUs 0-3,6`."""
    return f"NPU{'' if len(ids) == 1 else 's'} {format_ids(ids)}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A question that names the nearest choice, with a space after it. Empty if no choice is near."""
    nearest = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f"Did you mean {nearest[0]}? " if nearest else ""


def repeats(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """Pairs each item whose key came before with the first item that had it. A key of None is skipped."""
    first: dict[Hashable, T] = {}
    for item in items:
        value = key(item)
        if value is not None and value in first:
            yield item, first[value]
        first.setdefault(value, item)


def minority(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """Pairs each item whose key is not the most common one with an item that has that key. None is skipped."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    groups.pop(None, None)
    largest = max(groups.values(), key=len, default=[])
    for group in groups.values():
        if group is not largest:
            for item in group:
                yield item, largest[0]
