"""Hides the values of a job's `env`, which may be secrets, in env.sh's diff and in a program's output.

The job's owner may have edited the old file in any way. So text is hidden unless it is known to be ours.
"""

from __future__ import annotations

import contextlib
import re
import shlex

ENV_NAME = "env.sh"

# An export with its one shell word, which may span lines; or else any one line.
_STATEMENT = re.compile(r"""export (\w+)=((?:'[^']*'|"[^"\n]*"|[^\s'"])*)\n|.*\n""")
# It lists the variables that we set ourselves, and comes before all variables of `env`.
_OUR_NAMES = "NPUOPS_SET"
_NEVER_IN_ENV = ("NPUOPS_SAVED", _OUR_NAMES, "ASCEND_RT_VISIBLE_DEVICES")
# Hiding a shorter value, such as 1 or true, would only garble a program's output.
_SHORTEST_SECRET = 6
_HIDDEN_LINES = "# (hidden lines)\n"


def hide_values(before: str, after: str) -> tuple[str, str]:
    """Both texts as a diff may show them. A variable whose value differs is marked as changed."""
    old, new = _statements(before), _statements(after)
    old_values = {name: value for _text, name, value in old if name}
    private_names = set(_private_values(new))

    shown_after = []
    our_lines = set()
    for text, name, value in new:
        if name in private_names:
            changed = old_values.get(name, value) != value
            shown_after.append(f"export {name}=({'hidden, changed' if changed else 'hidden'})\n")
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
    """The output of a program that ran in this env.sh."""
    values = []
    for word in _private_values(_statements(script)).values():
        with contextlib.suppress(ValueError):
            values.extend(shlex.split(word))
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET:
            output = output.replace(value, "(hidden)")
    return output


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
    for _text, name, value in statements:
        if name == _OUR_NAMES:
            return {*_NEVER_IN_ENV, *value.strip("'").split()}
    return set()
