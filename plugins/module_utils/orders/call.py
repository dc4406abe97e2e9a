"""One call from the controller: it names a function in this directory, and gives its arguments.

Each such function takes the `Call` first, and returns plain values. The driver acts on four of their keys: `changed`,
`diff`, `warnings` and `ansible_facts`. An AscendError becomes the answer's failure.
"""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Any, Dict, Mapping

from ..accounts import login_user_id
from ..errors import AscendError
from ..host import PARALLEL_QUERIES, Host

Values = Dict[str, Any]


class Call:
    """`sent` is the controller's time. `contents` holds packed files by checksum, and `files` the copied ones."""

    def __init__(self, request: Mapping[str, Any]) -> None:
        environ = dict(os.environ)
        if not request["parallel_queries"]:
            environ[PARALLEL_QUERIES] = "false"
        self.root: str = os.path.expanduser(request["root"])
        self.timeout: float = request["timeout"]
        self.host = Host(self.root, self.timeout, environ)
        self.check_mode: bool = request["check_mode"]
        self.diff_mode: bool = request["diff_mode"]
        self.sent: float = request["sent"]
        # The controller's time.monotonic().
        self.clock: float = request.get("clock", 0)
        # ascend_config_dir, ascend_log_dir and ascend_state_dir, without their prefix. A public module gives none.
        self.directories: Mapping[str, str] = request.get("directories", {})
        self.contents: Mapping[str, str] = request.get("contents", {})
        self.files: Mapping[str, str] = request.get("files", {})
        self.directory_to_fetch_from: str = request.get("fetch_dir", "")
        self._became = request.get("became", False)
        self._login_user = request.get("login_user")

    def login_uid(self) -> int:
        return login_user_id(self.host, self._became, self._login_user)

    def login_uid_if_known(self) -> int | None:
        with contextlib.suppress(AscendError):
            return self.login_uid()
        return None


def carry_out(request: Mapping[str, Any]) -> Values:
    """The order's `values`, or a `failure`."""
    if "+" in request["order"]:
        return {"values": _carry_out_both(request)}
    file, function = request["order"].split(".")
    work = getattr(importlib.import_module(f".{file}", __package__), function)
    try:
        return {"values": work(Call(request), **request["arguments"])}
    except AscendError as error:
        return {"failure": str(error)}


def _carry_out_both(request: Mapping[str, Any]) -> Values:
    """Two orders that workflows/joining.py has joined. Each has its own answer, and the first may be two again."""
    both: Values = {"changed": False, "diff": [], "warnings": []}
    for place, order in zip(("first", "second"), request["order"].rsplit("+", 1)):
        both[place] = carry_out({**request, "order": order, "arguments": request["arguments"][place]})
        values = both[place].get("values", {})
        both["changed"] |= values.get("changed", False)
        both["diff"] += values.get("diff", ())
        both["warnings"] += values.get("warnings", ())
        if "ansible_facts" in values:
            both["ansible_facts"] = values["ansible_facts"]
    return both
