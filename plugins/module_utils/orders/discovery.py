"""Orders that read what a server has."""

from __future__ import annotations

from typing import Any

from ..discovery import gather
from ..facts import as_plain
from ..server_state import read_server_state
from ..tools import failures
from .call import Call, Values


def discover(call: Call, **request: Any) -> Values:
    """`request` is from plan/discovery_request.py."""
    if call.check_mode:
        # hccn_tool may write its answer into hccn.conf.
        request["ask_tls"] = False
    request.update(call.directories, check_mode=call.check_mode)
    return read_server_state(call.host, request, call.login_uid_if_known())


def read_facts(call: Call, subsets: list[str], host_ip: str | None = None) -> Values:
    facts = gather(call.host, subsets, host_ip)
    return {"ansible_facts": {"ascend": as_plain(facts)}, "warnings": failures(facts)}
