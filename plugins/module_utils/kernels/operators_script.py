"""The text of a script that makes CANN find installed operators."""

from __future__ import annotations

import shlex
from typing import Sequence

from .scripts import SCRIPT_HEAD

_FIRST = """\
# Prints the list $2 with $1 at its front, and nowhere else. An empty entry would mean the current folder.
_npuops_first() {
    _list=":$2:"
    while [ "${_list#*:"$1":}" != "$_list" ]; do _list="${_list%%:"$1":*}:${_list#*:"$1":}"; done
    _list=${_list#:}
    _list=${_list%:}
    printf '%s\\n' "$1${_list:+:$_list}"
}
"""


def operators_script(vendor_paths: Sequence[str]) -> str:
    """The first path has the highest priority."""
    lines = [
        f'{variable}=$(_npuops_first {shlex.quote(path + below)} "${{{variable}-}}")'
        for path in reversed(vendor_paths)
        for variable, below in (("ASCEND_CUSTOM_OPP_PATH", ""), ("LD_LIBRARY_PATH", "/op_api/lib"))
    ]
    ending = ["export ASCEND_CUSTOM_OPP_PATH LD_LIBRARY_PATH", "unset -f _npuops_first"]
    return SCRIPT_HEAD + _FIRST + "\n".join([*lines, *ending]) + "\n"
