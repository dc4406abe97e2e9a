"""Hides a job's secrets in the diffs of its scripts and in a program's output.

They are all values of `env`, and what named_secrets.py finds in the job's command, setup and container options.
The job's owner may have edited the old env.sh in any way. So its text is hidden unless it is known to be ours.
"""

from __future__ import annotations

import contextlib
import json
import re
import shlex
from typing import Callable, Iterable, Iterator
from urllib.parse import quote

from .named_secrets import HIDDEN, Secret, is_secret_name, replace_spans, secrets_in_text, secrets_in_words

ENV_NAME = "env.sh"

# An export with its one shell word, which may span lines; or else any one line.
_STATEMENT = re.compile(r"""export (\w+)=((?:'[^']*'|"[^"\n]*"|[^\s'"])*)\n|.*\n""")
# It lists the variables that we set ourselves, and comes before all variables of `env`.
_OUR_NAMES = "NPUOPS_SET"
_NEVER_IN_ENV = ("NPUOPS_SAVED", _OUR_NAMES, "ASCEND_RT_VISIBLE_DEVICES")
# How launch/scripts.py writes what the user gave: one quoted word, or an array with a word on each line.
_QUOTED_WORD = r"""(?:'[^']*'|"'"|[\w@%+=:,./-])+"""
_GIVEN = re.compile(rf"""(?m)^(\w+)=({_QUOTED_WORD}|\(\n(?:    (?:{_QUOTED_WORD}|"\$\w+")\n)*\))$""")
_ITEM = re.compile(rf'"\$\w+"|{_QUOTED_WORD}')
# A shorter value, such as 1 or true, is also a part of other words.
_SHORTEST_SECRET = 6
_SHORTEST_PART = 4
# A log whose levels were hidden would have its warnings taken for errors.
_LOG_LEVELS = ("WARNING", "CRITICAL")
_SWITCH_VALUES = ("true", "false", "none", "null")
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_CHANGED = "(hidden, changed)"
_HIDDEN_LINES = "# (hidden lines)\n"


def plain_text(output: str) -> str:
    """Without colours and control characters. Do this before you hide: one of them may stand inside a secret."""
    return _CONTROL.sub("", output)


def is_script(file_name: str) -> bool:
    return file_name.endswith(".sh")


def hide_in_diff(file_name: str, before: str, after: str) -> tuple[str, str]:
    """A file's old and new text as a diff may show them. A secret whose value differs is marked as changed."""
    if not is_script(file_name):
        return before, after
    if file_name == ENV_NAME:
        return hide_values(before, after)
    old_values = set(script_values(file_name, before))
    old_names = {name for name, _value in old_values}
    new_values = set(script_values(file_name, after))
    changed = {(name, value) for name, value in new_values - old_values if name in old_names}
    secrets = Secrets(old_values | new_values)
    return _hide_in_script(before, secrets, set()), _hide_in_script(after, secrets, changed)


def hide_values(before: str, after: str) -> tuple[str, str]:
    """Both texts of an env.sh as a diff may show them."""
    old, new = _statements(before), _statements(after)
    old_values = {name: value for _text, name, value in old if name}
    private_names = set(_private_values(new))

    shown_after = []
    our_lines = set()
    for text, name, value in new:
        if name in private_names:
            changed = old_values.get(name, value) != value
            shown_after.append(f"export {name}={_CHANGED if changed else HIDDEN}\n")
        else:
            our_lines.add(text)
            shown_after.append(text)

    shown_before: list[str] = []
    public_names = _our_names(old) - private_names
    for text, name, _value in old:
        if text in our_lines or name in public_names:
            shown_before.append(text)
        elif name:
            shown_before.append(f"export {name}=(hidden)\n")
        elif shown_before[-1:] != [_HIDDEN_LINES]:
            shown_before.append(_HIDDEN_LINES)
    return "".join(shown_before), "".join(shown_after)


def hide_in_output(output: str, script: str) -> str:
    """The output of a program that ran in this env.sh. It may have been killed in the middle of a value."""
    return Secrets(env_values(script)).hide_in_part(output)


def env_values(script: str) -> list[tuple[str, str]]:
    """The name and the value of each variable of `env` in an env.sh."""
    values: list[tuple[str, str]] = []
    for name, word in _private_values(_statements(script)).items():
        with contextlib.suppress(ValueError):
            values.extend((name, value) for value in shlex.split(word))
    return values


def script_values(file_name: str, script: str) -> list[tuple[str, str]]:
    """The name and the value of each secret in one of a job's scripts."""
    if file_name == ENV_NAME:
        return env_values(script)
    values = []
    for given in _GIVEN.finditer(script):
        for _item, _word, secrets in _given_words(given):
            values += [(secret.name, secret.value) for secret in secrets]
    return values


def directory_values(names: Iterable[str], read: Callable[[str], bytes]) -> list[tuple[str, str]]:
    """The secrets in all scripts of a job's directory, which holds the files of these names."""
    values = []
    for name in filter(is_script, names):
        values += script_values(name, read(name).decode("utf-8", "replace"))
    return values


class Secrets:
    """Hides values in text, in the spellings that programs print, and also whatever follows a secret's name.

    A short value is hidden wherever it is a whole word if its name is a secret's, and otherwise only after its name.
    """

    def __init__(self, variables: Iterable[tuple[str, str]] = ()) -> None:
        self.variables = frozenset(variables)
        # A value may hold a secret of its own, as a proxy's URL does.
        inner = {(one.name, one.value) for _name, value in self.variables for one in secrets_in_text(value)}
        spellings: set[str] = set()
        patterns = set()
        for name, value in self.variables | inner:
            if len(value) >= _SHORTEST_SECRET and value.upper() not in _LOG_LEVELS:
                spellings.update(text for text in _spellings(value) if len(text) >= _SHORTEST_SECRET)
            elif is_secret_name(name) and value.lower() not in _SWITCH_VALUES:
                for text in filter(str.strip, _spellings(value)):
                    patterns.add((text, rf"(?<![A-Za-z0-9])({re.escape(text)})(?![A-Za-z0-9])"))
            elif value:
                patterns.add((name, rf"""{re.escape(name)}['"]? ?[=:] ?['"]?({re.escape(value)})(?!\w)"""))
        self._spellings = sorted(spellings, key=lambda text: (-len(text), text))
        # Each with a part that the text must hold, which is much faster to look for.
        self._patterns = sorted(patterns)

    def hide(self, text: str) -> str:
        return replace_spans(text, self.spans(text))

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """What to hide, as replace_spans takes it. All is found first, so that hiding one value breaks up no other."""
        for secret in secrets_in_text(text):
            yield secret.start, secret.end, HIDDEN
        for spelling in self._spellings:
            at = text.find(spelling)
            while at >= 0:
                yield at, at + len(spelling), HIDDEN
                at = text.find(spelling, at + len(spelling))
        for part, pattern in self._patterns:
            if part in text:
                for found in re.finditer(pattern, text):
                    yield found.start(1), found.end(1), HIDDEN

    def hide_in_part(self, text: str) -> str:
        """For text that was cut out of more, so that a value may lie across either end."""
        # All is found first: hiding a short part for one spelling would break up a longer part of another.
        spans = list(self.spans(text))
        for spelling in self._spellings:
            at = spelling.find(text[:_SHORTEST_PART]) if len(text) >= _SHORTEST_PART else -1
            while at >= 0 and not text.startswith(spelling[at:]) and text not in spelling:
                at = spelling.find(text[:_SHORTEST_PART], at + 1)
            if at >= 0:
                spans.append((0, min(len(text), len(spelling) - at), HIDDEN))
            at = text.find(spelling[:_SHORTEST_PART], -len(spelling))
            while at >= 0 and not spelling.startswith(text[at:]):
                at = text.find(spelling[:_SHORTEST_PART], at + 1)
            if at >= 0:
                spans.append((at, len(text), HIDDEN))
        return replace_spans(text, spans)


def _hide_in_script(script: str, secrets: Secrets, changed: set[tuple[str, str]]) -> str:
    """The user's words are hidden without their quotes, since those may lie between a name and its value."""
    spans = []
    # What is left is our own code, and any edit of the owner's.
    rest = list(script)
    for given in _GIVEN.finditer(script):
        rest[given.start() : given.end()] = ";" * len(given[0])
        for item, word, own in _given_words(given):
            named = [(one.start, one.end, _CHANGED if (one.name, one.value) in changed else HIDDEN) for one in own]
            named.sort(key=lambda span: span[2] != _CHANGED)
            shown = replace_spans(word, [*named, *secrets.spans(word)])
            if shown != word:
                spans.append((item.start(), item.end(), shown if item[0] == word else shlex.quote(shown)))
    spans += [(secret.start, secret.end, HIDDEN) for secret in secrets_in_text("".join(rest))]
    return replace_spans(script, spans)


def _given_words(given: re.Match[str]) -> Iterator[tuple[re.Match[str], str, list[Secret]]]:
    """Each word of an assignment: where it is written, its text without quotes, and the secrets in that."""
    items = list(_ITEM.finditer(given.string, *given.span(2)))
    words = ["".join(shlex.split(item[0])) for item in items]
    if given[2].startswith("("):
        return zip(items, words, secrets_in_words(words))
    secrets = list(secrets_in_text(words[0]))
    if is_secret_name(given[1]) and words[0]:
        secrets.append(Secret(given[1], words[0], 0, len(words[0])))
    return zip(items, words, [secrets])


def _spellings(value: str) -> list[str]:
    """As it is, and as JSON, Python, a shell and a URL write it. A log may put a prefix before each of its lines."""
    escaped = [json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]]
    quoted = [value.replace("'", "'\"'\"'"), value.replace("'", "'\\''"), quote(value, safe="", errors="replace")]
    lines = [line.strip() for line in value.splitlines()]
    return [value, " ".join(value.split()), *escaped, *quoted, *lines]


def _private_values(statements: list[tuple[str, str, str]]) -> dict[str, str]:
    """The variables of `env`, each with its shell word."""
    our_names = _our_names(statements)
    values = {}
    is_env_part = False
    for _text, name, value in statements:
        is_env_part = is_env_part or name == _OUR_NAMES
        if is_env_part and name and name not in our_names:
            values[name] = value
    return values


def _statements(script: str) -> list[tuple[str, str, str]]:
    """Each statement's text, and for an export the variable's name and value."""
    if script and not script.endswith("\n"):
        script += "\n"
    statements = []
    for match in _STATEMENT.finditer(script):
        # A note for shellcheck tells what kind of characters the next value holds.
        if not match[0].startswith("# shellcheck disable="):
            statements.append((match[0], match[1] or "", match[2] or ""))
    return statements


def _our_names(statements: list[tuple[str, str, str]]) -> set[str]:
    """The variables whose values may be shown."""
    for _text, name, value in statements:
        if name == _OUR_NAMES:
            return {*_NEVER_IN_ENV, *(own for own in value.strip("'").split() if not is_secret_name(own))}
    return set()
