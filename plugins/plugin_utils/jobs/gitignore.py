"""The patterns of a .gitignore file, as git reads them. A controller need not have git, nor the directory a repository.

Names and patterns are bytes, as in git: `?` matches one byte of a Chinese character.
"""

from __future__ import annotations

import codecs
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

_PIECE = re.compile(
    rb"""(?P<directories>(?<![^/])\*\*+/) | (?P<rest>(?<![^/])\*\*+\Z) | (?P<star>\*+) | (?P<one>\?)
    | \[(?P<set> (?:[!^]|(?![!^])) (?:\]|(?!\])) (?:\\.|\[:[^]]*:\]|(?!\[:[^]]*:\])[^]\\])* )\]
    | (?P<broken>\[|\\\Z) | \\?(?P<plain>.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_SET = re.compile(rb"\[:(?P<kind>[^]]*):\]|\\?(?P<first>.)(?:-\\?(?P<last>.))?", re.DOTALL)
_WILDCARDS = {"directories": b"(?:.*/)?", "rest": b".*", "star": b"[^/]*", "one": b"[^/]", "broken": b"(?!)"}
_VISIBLE = string.digits + string.ascii_letters + string.punctuation
_KINDS = {
    b"alnum": string.digits + string.ascii_letters,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, [*range(32), 127])),
    b"digit": string.digits,
    b"graph": _VISIBLE,
    b"lower": string.ascii_lowercase,
    b"print": f"{_VISIBLE} ",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}


@dataclass(frozen=True)
class Pattern:
    """One line. It matches a whole path. Without `ignores`, the line starts with ! and takes a path back in."""

    path: re.Pattern[bytes]
    ignores: bool
    only_directories: bool


def read_patterns(content: bytes, directory: bytes) -> list[Pattern]:
    """`directory` is the one that holds the file, and ends in a slash."""
    patterns = []
    for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        # Spaces at the end count only after a backslash.
        text = b"".join(re.findall(rb"(?s)\\.|[^ ]| (?! *\Z)", line.removesuffix(b"\r")))
        if not text or text.startswith(b"#"):
            continue
        glob = text.removeprefix(b"!").removesuffix(b"/")
        at_any_depth = b"" if b"/" in glob else _WILDCARDS["directories"]
        expression = re.escape(directory) + at_any_depth + _PIECE.sub(_translate, glob.removeprefix(b"/"))
        patterns.append(Pattern(re.compile(expression, re.DOTALL), not text.startswith(b"!"), text.endswith(b"/")))
    return patterns


def is_ignored(patterns: Sequence[Pattern], path: bytes, is_directory: bool) -> bool:
    """The last pattern that matches decides. So those of a deeper file must come later."""
    for pattern in reversed(patterns):
        if (is_directory or not pattern.only_directories) and pattern.path.fullmatch(path):
            return pattern.ignores
    return False


def _translate(piece: re.Match[bytes]) -> bytes:
    if piece.lastgroup == "plain":
        return re.escape(piece["plain"])
    if piece.lastgroup == "set":
        members = _members(piece["set"]) - {ord("/")}
        return b"[%s]" % re.escape(bytes(sorted(members))) if members else _WILDCARDS["broken"]
    return _WILDCARDS[str(piece.lastgroup)]


def _members(text: bytes) -> set[int]:
    """The bytes that [text] matches."""
    is_negated = text.startswith((b"!", b"^"))
    members: set[int] = set()
    for item in _IN_SET.finditer(text[is_negated:]):
        if item["first"]:
            first, last = ord(item["first"]), ord(item["last"] or item["first"])
            members.update([first], range(first, last + 1))
        elif item["kind"] in _KINDS:
            members.update(_KINDS[item["kind"]].encode())
        else:
            return set()
    return set(range(256)) - members if is_negated else members
