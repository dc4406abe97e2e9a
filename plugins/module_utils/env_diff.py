"""The two sides of env.sh's diff, without the values of the job's `env`, which may be secrets.

The job's owner may have edited the old file in any way. So text is hidden unless it is known to be ours.
"""

from __future__ import annotations

import re

ENV_NAME = "env.sh"

# An export with its one shell word, which may span lines; or else any one line.
_STATEMENT = re.compile(r"""export (\w+)=((?:'[^']*'|"[^"\n]*"|[^\s'"])*)\n|.*\n""")
# It lists the variables that we set ourselves, and comes before all variables of `env`.
_OUR_NAMES = "NPUOPS_SET"
_NEVER_IN_ENV = ("NPUOPS_SAVED", _OUR_NAMES, "ASCEND_RT_VISIBLE_DEVICES")
_HIDDEN_LINES = "# (hidden lines)\n"


def hide_values(before: str, after: str) -> tuple[str, str]:
    """Both texts as a diff may show them. A variable whose value differs is marked as changed."""
    old, new = _statements(before), _statements(after)
    old_values = {name: value for _text, name, value in old if name}
    our_names = _our_names(new)

    shown_after = []
    our_lines = set()
    private_names = set()
    is_env_part = False
    for text, name, value in new:
        is_env_part = is_env_part or name == _OUR_NAMES
        if is_env_part and name and name not in our_names:
            private_names.add(name)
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
