"""The text of operators.sh, and what it shares with kernel_build.sh: the header, valid paths and how it is written."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from typing import Any, Mapping, Sequence

from ..errors import AscendError
from ..host import Host
from ..managed_file import Delivery, DesiredFile
from ..packing import checksum, pack

# The three shellcheck rules are about quoted text that looks like shell code, as a user's path may.
SCRIPT_HEAD = (
    "# Written by npuops.ascend; the next run undoes any edit. Use it with: source\n"
    "# shellcheck shell=sh disable=SC1003,SC1112,SC2016\n"
)
_PREPEND_FUNCTION = """\
# Prints the list $2 with $1 at its front, and nowhere else. An empty entry would mean the current folder.
_npuops_first() {
    _list=":$2:"
    while [ "${_list#*:"$1":}" != "$_list" ]; do _list="${_list%%:"$1":*}:${_list#*:"$1":}"; done
    _list=${_list#:}
    _list=${_list%:}
    printf '%s\\n' "$1${_list:+:$_list}"
}
"""
_MAX_PATH_BYTES = 1024


def operators_script(vendor_paths: Sequence[str]) -> str:
    """A script that makes CANN find the operators in these directories. The first has the highest priority."""
    lines = []
    for path in reversed(vendor_paths):
        lines.append(_prepend_line("ASCEND_CUSTOM_OPP_PATH", path))
        lines.append(_prepend_line("LD_LIBRARY_PATH", f"{path}/op_api/lib"))
    lines.append("export ASCEND_CUSTOM_OPP_PATH LD_LIBRARY_PATH")
    lines.append("unset -f _npuops_first")
    return SCRIPT_HEAD + _PREPEND_FUNCTION + "\n".join(lines) + "\n"


def checked_directory(path: str, variable: str) -> str:
    """Normalizes the directory that a user gave in `variable`, and refuses one that a script cannot contain."""
    printable = not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path)
    if not path.startswith("/") or not printable or len(path.encode("utf-8")) > _MAX_PATH_BYTES:
        raise AscendError(
            f"{variable} is {path[:80]!r}. Give an absolute path on one line, of at most {_MAX_PATH_BYTES} bytes."
        )
    return posixpath.normpath("/" + path.lstrip("/"))


def write_files(host: Host, texts: Mapping[str, str | None], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    """Writes texts by path, in order, and stops at a failure. None removes a file. Returns `changed` and `diff`."""
    changed = False
    diff = []
    for path, text in texts.items():
        content = (text or "").encode("utf-8")
        digest = checksum(content)
        # Root sources these files, so they belong to the become user, not to the login user.
        delivery = Delivery(host, {digest: pack(content)}, os.geteuid, check_mode, diff_mode)
        outcome = delivery.deliver(DesiredFile(path, None if text is None else digest, mode="0644", for_hccl=False))
        if "error" in outcome:
            raise AscendError(outcome["error"])
        changed = changed or outcome["changed"]
        diff += outcome.get("diff", [])
    return {"changed": changed, "diff": diff}


def _prepend_line(variable: str, path: str) -> str:
    return f'{variable}=$(_npuops_first {shlex.quote(path)} "${{{variable}-}}")'
