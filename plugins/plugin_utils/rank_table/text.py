"""Reads a table's file as JSON, and reports what HCCL would say about its encoding and syntax.

Common syntax errors, such as comments and trailing commas, are reported and then corrected in memory, so that the
rules can check the rest. `with_lines` gives the rules' findings their line numbers.
"""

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
from ..findings import Finding, cap_repeats, error, short_repr, warning
from ..options import MAX_DEPTH
from .values import BAD_FILE

# Errors that leave no doubt about what the author meant, so that the file can be rewritten without them.
REPAIRABLE = ("byte-order-mark", "encoding", "comment", "trailing-comma", "punctuation")

NO_MEMORY = "the controller has too little memory to check it"

_MAX_CORRECTIONS = 1_000_000
_REWRITE = "npuops.ascend.rank_table can rewrite the file."
# What the decoder puts in the place of invalid bytes.
_REPLACEMENT = "\ufffd"

# The ASCII double quote, and those that a Chinese keyboard types.
_QUOTES = '"\u201c\u201d\uff02'
# Every branch ends by itself at the end of the line or text, which keeps the scan linear.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_ENDS_VALUE = r"(?=\s*(?:[:,}\]\uff1a\uff0c#]|/[/*]|\Z))"
# Valid strings are matched too, so that nothing inside a string is taken for an error.
_COMMENT_OR_PUNCTUATION = re.compile(
    rf'(?P<good>"[^{_QUOTES}\\\n]*"|"[^"\\\n]*(?:\\.[^"\\\n]*)*"{_ENDS_VALUE})'
    rf"|(?P<quoted>(?:[{_QUOTES}][^{_QUOTES}\\\n]*[{_QUOTES}]|'[^'\"\\\n]*'){_ENDS_VALUE})"
    rf"|{_STRING}"
    r"|(?P<comment>(?://|#)[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?P<wide>[\uff0c\uff1a\uff5b\uff5d\uff3b\uff3d\u3000\u00a0])",
    re.DOTALL,
)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(?P<comma>,)(?=\s*[}}\]])")
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],\n]|[^\s"{}\[\],:]+')


@dataclass(frozen=True)
class Document:
    """`text` is the strict JSON that `value` came from, line for line as in the file; None if nothing parsed."""

    value: Any
    text: str | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Correction:
    """A syntax error, and the text that takes its place. The replacement keeps the number of lines."""

    match: re.Match[str]
    replacement: str
    rule: str
    message: str


def read(data: bytes) -> Document:
    problem = size_problem(data)
    if problem:
        return refused(problem)
    try:
        return _read(data)
    except MemoryError:
        return refused(NO_MEMORY)


def refused(problem: str) -> Document:
    """Takes the place of a table that is too large."""
    return Document(None, None, (too_large(problem),))


def _read(data: bytes) -> Document:
    encoding = json.detect_encoding(data)
    text = data.decode(encoding, "replace")
    findings = list(_check_encoding(data, encoding, text))
    has_encoding_error = any(finding.rule == "encoding" for finding in findings)

    try:
        try:
            value, parser_findings = _parse(text)
        except json.JSONDecodeError:
            text, syntax_errors = _correct_syntax(text)
            findings += syntax_errors
            value, parser_findings = _parse(text)
    except json.JSONDecodeError as failure:
        return Document(None, None, (*findings, _not_json(failure)))
    except RecursionError:
        return Document(None, None, (too_deep(),))
    except ValueError as failure:
        message = f"This is not JSON: {failure}"[:200]
        return Document(None, None, (_file_error("not-json", message, "Correct it.", None),))
    findings += parser_findings

    # Invalid bytes in a comment are gone by now. In a value they cannot be repaired.
    if has_encoding_error and _REPLACEMENT in text:
        line = _line_at(text, text.index(_REPLACEMENT))
        findings.append(_file_error("not-json", "A value holds bytes that are not text.", "Retype the value.", line))
    return Document(value, text, tuple(findings))


def with_lines(findings: Sequence[Finding], text: str) -> list[Finding]:
    """Adds the line of each finding's path. A missing key gets the line of the object that lacks it."""
    pointers: set[str] = set()
    for finding in findings:
        if finding.path and finding.line is None:
            pointers.update((finding.path, _parent(finding.path)))
    if not pointers:
        return list(findings)

    lines = _find_lines(text, pointers)
    located = []
    for finding in findings:
        if finding.path and finding.line is None:
            line = lines.get(finding.path) or lines.get(_parent(finding.path))
            located.append(replace(finding, line=line))
        else:
            located.append(finding)
    return located


def too_deep() -> Finding:
    return error("too-deep", f"The table is nested more than {MAX_DEPTH} levels deep.", "Check the file.", path="")


def too_large(problem: str) -> Finding:
    return error("too-large", f"The file is refused: {problem}.", "Check that it is a rank table.", path="")


def _check_encoding(data: bytes, encoding: str, text: str) -> Iterator[Finding]:
    if encoding == "utf-8-sig":
        message = "The file starts with a byte order mark, which HCCL skips but MindIE refuses."
        yield warning("byte-order-mark", message, f"Save it without one. {_REWRITE}", path="", line=1)
    elif encoding != "utf-8":
        yield _file_error("encoding", f"The file is {encoding.upper()}.", f"Save it as UTF-8. {_REWRITE}", 1)
    # A valid file may hold the replacement character itself.
    if _REPLACEMENT in text and text.encode(encoding) != data:
        line = _line_at(text, text.index(_REPLACEMENT))
        yield _file_error("encoding", "The file holds bytes that are not UTF-8.", "Save it as UTF-8.", line)


def _parse(text: str) -> tuple[Any, list[Finding]]:
    """The first JSON value of the text, with warnings about what HCCL accepts and other readers do not."""
    repeated_keys: dict[str, None] = {}

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            for key, count in Counter(key for key, _value in pairs).items():
                if count > 1:
                    repeated_keys[key] = None
        return fields

    def refuse_constant(name: str) -> None:
        raise ValueError(f"{name} is not a valid JSON value.")

    decoder = json.JSONDecoder(object_pairs_hook=make_object, parse_constant=refuse_constant)
    start = len(text) - len(text.lstrip(" \t\r\n"))
    value, end = decoder.raw_decode(text, start)
    if "\\u" in text and not is_utf8(json.dumps(value, ensure_ascii=False)):
        raise ValueError("a \\u escape is half of a surrogate pair.")

    findings = cap_repeats(
        warning("repeated-key", f"An object repeats {short_repr(key)}; HCCL takes the last.", "Keep one.", path="")
        for key in repeated_keys
    )
    rest = text[end:].lstrip()
    if rest:
        without_comments, _errors = _correct_syntax(rest)
        rule = "trailing-text" if without_comments.strip() else "comment"
        message = "Text follows the table's last brace. HCCL ignores it, and stricter readers refuse it."
        findings.append(warning(rule, message, "Remove it.", path="", line=_line_at(text, len(text) - len(rest))))
    return value, findings


def _correct_syntax(text: str) -> tuple[str, list[Finding]]:
    """The text without its comments, non-ASCII punctuation and trailing commas, and a finding for each."""
    findings: list[Finding] = []
    # Commas come second, because a comment may hide that a comma is the last.
    for pattern in (_COMMENT_OR_PUNCTUATION, _TRAILING_COMMA):
        pieces: list[str] = []
        findings += cap_repeats(_correct(pattern, text, pieces))
        text = "".join(pieces)
    return text, findings


def _correct(pattern: re.Pattern[str], text: str, pieces: list[str]) -> Iterator[Finding]:
    """Yields a finding for each error that the pattern finds, and adds the corrected text to `pieces`."""
    position = 0
    line = 1
    for correction in islice(_find_corrections(pattern, text), _MAX_CORRECTIONS):
        unchanged = text[position : correction.match.start()]
        line += unchanged.count("\n")
        fix = "Retype it in ASCII." if correction.rule == "punctuation" else "Remove it."
        yield _file_error(correction.rule, correction.message, f"{fix} {_REWRITE}", line)
        pieces += [unchanged, correction.replacement]
        position = correction.match.end()
        line += correction.replacement.count("\n")
    pieces.append(text[position:])


def _find_corrections(pattern: re.Pattern[str], text: str) -> Iterator[_Correction]:
    for match in pattern.finditer(text):
        found = match[0]
        if match.lastgroup == "quoted":
            yield _Correction(match, f'"{found[1:-1]}"', "punctuation", f"{found[:70]} is not in plain double quotes.")
        elif match.lastgroup == "wide":
            message = f"The {unicodedata.name(found).lower()} is not JSON."
            yield _Correction(match, unicodedata.normalize("NFKC", found), "punctuation", message)
        elif match.lastgroup == "comment":
            yield _Correction(match, " " + "\n" * found.count("\n"), "comment", "JSON has no comments.")
        elif match.lastgroup == "comma":
            yield _Correction(match, "", "trailing-comma", "A comma follows the last item.")


def _not_json(failure: json.JSONDecodeError) -> Finding:
    rest_of_line = failure.doc[failure.pos :].partition("\n")[0].strip()[:30]
    where = f"at {rest_of_line!r}" if rest_of_line else "at the end"
    message = f"This is not JSON: {failure.msg.removesuffix(' at')}, {where}."
    return _file_error("not-json", message, "Correct the line.", failure.lineno)


def _file_error(rule: str, message: str, fix: str, line: int | None) -> Finding:
    return error(rule, message, fix, path="", line=line, code=BAD_FILE)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]


def _find_lines(text: str, pointers: set[str]) -> dict[str, int]:
    """The line on which the value of each JSON pointer starts. The json module does not keep positions."""
    lines: dict[str, int] = {}
    # For each open list or object: its pointer, and the current index or key (None until the key is read).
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
            container, step = stack[-1]
            stack[-1] = (container, step + 1 if isinstance(step, int) else None)
        elif stack and stack[-1][1] is None:
            stack[-1] = (stack[-1][0], token[1:-1])
        else:
            pointer = f"{stack[-1][0]}/{stack[-1][1]}" if stack else ""
            if pointer in pointers:
                lines[pointer] = line
            if token == "[":
                stack.append((pointer, 0))
            elif token == "{":
                stack.append((pointer, None))
    return lines
