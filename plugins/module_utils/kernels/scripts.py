"""Writes the small files that lie beside the jobs' folders."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any, Mapping

from ..delivery import Delivery, Wanted
from ..errors import AscendError
from ..host import Host
from ..packing import checksum, pack

# The three findings are about quoted text that looks like shell code, as a user's path may.
SCRIPT_HEAD = (
    "# Written by npuops.ascend; the next run undoes any edit. Use it with: source\n"
    "# shellcheck shell=sh disable=SC1003,SC1112,SC2016\n"
)
_MAX_PATH_BYTES = 1024


def checked_folder(path: str, variable: str) -> str:
    """A folder that a user named, in its one spelling."""
    printable = not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path)
    if not path.startswith("/") or not printable or len(path.encode("utf-8")) > _MAX_PATH_BYTES:
        raise AscendError(
            f"{variable} is {path[:80]!r}. Give an absolute path on one line, of at most {_MAX_PATH_BYTES} bytes."
        )
    return posixpath.normpath("/" + path.lstrip("/"))


def write_files(host: Host, texts: Mapping[str, str | None], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    """Writes texts by path, in order, and stops at a failure. None removes a file. Returns `changed` and `diff`."""
    outcomes = []
    for path, text in texts.items():
        content = (text or "").encode("utf-8")
        # Root sources these files, so they belong to whoever we have become, not to the login user.
        delivery = Delivery(host, {checksum(content): pack(content)}, os.geteuid, check_mode, diff_mode)
        outcome = delivery.deliver(
            Wanted(path, None if text is None else checksum(content), mode="0644", for_hccl=False)
        )
        if "error" in outcome:
            raise AscendError(outcome["error"])
        outcomes.append(outcome)
    return {
        "changed": any(outcome["changed"] for outcome in outcomes),
        "diff": [entry for outcome in outcomes for entry in outcome.get("diff", [])],
    }
