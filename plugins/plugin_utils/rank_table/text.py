"""Turns a table's bytes into a value, with HCCL's verdict on each way in which people save it."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...module_utils.host import is_utf8
from ...module_utils.table_limits import size_problem
from ..findings import Finding, error, short_repr, warning
from ..options import MAX_DEPTH

MAX_FINDINGS = 10_000
# Slips whose meaning is plain, so that a rewritten file says what the author meant.
REPAIRABLE = ("byte-order-mark", "encoding", "comment", "trailing-comma", "punctuation")

_UNREADABLE = "EI0004"
_REWRITE = "npuops.ascend.rank_table can rewrite the file."
_QUOTES = '"\u201c\u201d\uff02'
# Every branch ends by itself at the end of the line or text, which keeps the scan linear.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_ENDS_VALUE = r"(?=\s*(?:[:,}\]\uff1a\uff0c#]|/[/*]|\Z))"
_SLIPS = re.compile(
    rf'(?P<good>"[^{_QUOTES}\\\n]*"|"[^"\\\n]*(?:\\.[^"\\\n]*)*"{_ENDS_VALUE})'
    rf"|(?P<quoted>(?:[{_QUOTES}][^{_QUOTES}\\\n]*[{_QUOTES}]|'[^'\"\\\n]*'){_ENDS_VALUE})"
    rf"|{_STRING}"
    r"|(?P<comment>(?://|#)[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?P<wide>[\uff0c\uff1a\uff5b\uff5d\uff3b\uff3d\u3000\u00a0])",
    re.DOTALL,
)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(?P<comma>,)(?=\s*[}}\]])")


@dataclass(frozen=True)
class Document:
    """`text` is the strict JSON that `value` came from, line for line as in the file; None if nothing parsed."""

    value: Any
    text: str | None
    findings: tuple[Finding, ...]


def too_deep() -> Finding:
    return error("too-deep", f"The table is nested more than {MAX_DEPTH} levels deep.", "Check the file.", path="")


def too_large(problem: str) -> Finding:
    return error("too-large", f"The file is refused: {problem}.", "Check that it is a rank table.", path="")


def read(data: bytes) -> Document:
    problem = size_problem(data)
    if problem:
        return Document(None, None, (too_large(problem),))
    text, findings = _decode(data)
    try:
        try:
            value, notes = _parse(text)
        except json.JSONDecodeError:
            text, slips = _clean(text)
            findings += slips
            value, notes = _parse(text)
    except json.JSONDecodeError as failure:
        near = text[failure.pos :].partition("\n")[0].strip()[:30]
        message = f"This is not JSON: {failure.msg.removesuffix(' at')}, {f'at {near!r}' if near else 'at the end'}."
        return Document(None, None, (*findings, _syntax("not-json", message, "Correct the line.", failure.lineno)))
    except RecursionError:
        return Document(None, None, (too_deep(),))
    except ValueError as failure:
        return Document(None, None, (_syntax("not-json", f"This is not JSON: {failure}"[:200], "Correct it.", None),))
    if "\ufffd" in text and any(finding.rule == "encoding" for finding in findings):
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        notes.append(_syntax("not-json", "A value holds bytes that are not text.", "Retype the value.", line))
    return Document(value, text, (*findings, *notes))


def _decode(data: bytes) -> tuple[str, list[Finding]]:
    encoding = json.detect_encoding(data)
    findings = []
    if encoding == "utf-8-sig":
        message = "The file starts with a byte order mark, which HCCL skips but MindIE refuses."
        findings.append(warning("byte-order-mark", message, f"Save it without one. {_REWRITE}", path="", line=1))
    elif encoding != "utf-8":
        findings.append(_syntax("encoding", f"The file is {encoding.upper()}.", f"Save it as UTF-8. {_REWRITE}", 1))
    try:
        return data.decode(encoding), findings
    except UnicodeDecodeError as failure:
        line = data.count(b"\n", 0, failure.start) + 1
        findings.append(_syntax("encoding", "The file holds bytes that are not UTF-8.", "Save it as UTF-8.", line))
        return data.decode(encoding, "replace"), findings


def _parse(text: str) -> tuple[Any, list[Finding]]:
    repeated: dict[str, None] = {}

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made = dict(pairs)
        if len(made) < len(pairs):
            repeated.update(dict.fromkeys(key for key, n in Counter(key for key, _value in pairs).items() if n > 1))
        return made

    def refuse_constant(name: str) -> None:
        raise ValueError(f"{name} is no JSON value.")

    decoder = json.JSONDecoder(object_pairs_hook=make_object, parse_constant=refuse_constant)
    value, end = decoder.raw_decode(text, len(text) - len(text.lstrip(" \t\r\n")))
    if "\\u" in text and not is_utf8(json.dumps(value, ensure_ascii=False)):
        raise ValueError("a \\u escape is half of a surrogate pair.")
    notes = [
        warning("repeated-key", f"An object repeats {short_repr(key)}; HCCL takes the last.", "Keep one.", path="")
        for key in islice(repeated, MAX_FINDINGS)
    ]
    rest = text[end:]
    if rest.strip():
        line = text.count("\n", 0, len(text) - len(rest.lstrip())) + 1
        # A comment there is as plain in meaning as any other.
        rule = "trailing-text" if _clean(rest)[0].strip() else "comment"
        message = "Text follows the table's last brace. HCCL ignores it, and stricter readers refuse it."
        notes.append(warning(rule, message, "Remove it.", path="", line=line))
    return value, notes


def _clean(text: str) -> tuple[str, list[Finding]]:
    findings: list[Finding] = []
    for pattern in (_SLIPS, _TRAILING_COMMA):
        pieces, done, line = [], 0, 1
        for match, replacement, rule, message in islice(_slips(pattern, text), 100 * MAX_FINDINGS):
            line += text.count("\n", done, match.start())
            if len(findings) < MAX_FINDINGS:
                fix = "Retype it in ASCII." if rule == "punctuation" else "Remove it."
                findings.append(_syntax(rule, message, f"{fix} {_REWRITE}", line))
            pieces += [text[done : match.start()], replacement]
            done, line = match.end(), line + replacement.count("\n")
        text = "".join(pieces) + text[done:]
    return text, findings


def _slips(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str, str, str]]:
    for match in pattern.finditer(text):
        found = match[0]
        if match.lastgroup == "quoted":
            yield match, f'"{found[1:-1]}"', "punctuation", f"{found[:70]} is not in plain double quotes."
        elif match.lastgroup == "wide":
            message = f"The {unicodedata.name(found).lower()} is not JSON."
            yield match, unicodedata.normalize("NFKC", found), "punctuation", message
        elif match.lastgroup == "comment":
            yield match, " " + "\n" * found.count("\n"), "comment", "JSON has no comments."
        elif match.lastgroup == "comma":
            yield match, "", "trailing-comma", "A comma stands after the last item."


def _syntax(rule: str, message: str, fix: str, line: int | None) -> Finding:
    return error(rule, message, fix, path="", line=line, code=_UNREADABLE)


_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],\n]|[^\s"{}\[\],:]+')


def with_lines(findings: Sequence[Finding], text: str) -> list[Finding]:
    """A finding about a missing key gets the line of the object that lacks it."""
    pointers = {finding.path for finding in findings if finding.path and finding.line is None}
    if not pointers:
        return list(findings)
    lines = _lines(text, pointers | {_parent(pointer) for pointer in pointers})
    return [
        replace(finding, line=lines.get(finding.path) or lines.get(_parent(finding.path)))
        if finding.path and finding.line is None
        else finding
        for finding in findings
    ]


def _parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]


def _lines(text: str, desired: set[str]) -> dict[str, int]:
    lines: dict[str, int] = {}
    # For each open container: its pointer, and the index or key in hand (None while a key is due).
    stack: list[tuple[str, int | str | None]] = []
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("}", "]"):
            stack.pop()
            if not stack:
                break
        elif token == ",":
            step = stack[-1][1]
            stack[-1] = (stack[-1][0], step + 1 if isinstance(step, int) else None)
        elif stack and stack[-1][1] is None:
            stack[-1] = (stack[-1][0], token[1:-1])
        else:
            pointer = f"{stack[-1][0]}/{stack[-1][1]}" if stack else ""
            if pointer in desired:
                lines[pointer] = line
            if token in ("{", "["):
                stack.append((pointer, 0 if token == "[" else None))
    return lines
