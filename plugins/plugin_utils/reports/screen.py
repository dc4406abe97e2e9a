"""The end of a run as plain text on one screen: its warnings and errors, and last its answer."""

from __future__ import annotations

from collections.abc import Sequence

from ..findings import plural

_SCREEN_LINES = 30
_MOST_WARNINGS = 8
_MOST_ERRORS = 20
_SEE_ALL = "-v shows all"


def screen_lines(
    warnings: Sequence[str], errors: Sequence[str], lines: Sequence[str], closing: Sequence[str], is_whole: bool = False
) -> list[tuple[str, str]]:
    """Each line with its kind: warning, error, or "" for the answer. `is_whole` keeps an answer of any length."""
    shown = [*_findings("warning", warnings, _MOST_WARNINGS), *_findings("error", errors, _MOST_ERRORS)]
    answer = list(lines)
    room = _SCREEN_LINES - len(shown) - len(closing)
    # After an error, every line may be needed.
    if len(answer) > room and not errors and not is_whole:
        kept = max(room - 1, 0)
        answer[kept:] = [f"and {plural(len(answer) - kept, 'more line')}; {_SEE_ALL}"]
    return [*shown, *(("", line) for line in (*answer, *closing))]


def _findings(kind: str, texts: Sequence[str], most: int) -> list[tuple[str, str]]:
    lines = [line for text in texts[:most] for line in f"{kind}: {text}".splitlines()]
    if len(texts) > most:
        lines.append(f"and {plural(len(texts) - most, f'more {kind}')}; {_SEE_ALL}")
    return [(kind, line) for line in lines]
