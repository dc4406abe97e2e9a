"""The order of `check` that follows discovery: pings between the NPUs, and the look inside the jobs."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..facts import as_plain
from ..installation import Installation
from ..network.ping import Ping, ping_all
from ..tools import Tools
from .call import Call, Values


def probe(call: Call, pings: Sequence[Mapping[str, Any]], jobs: Sequence[Mapping[str, Any]]) -> Values:
    """`jobs` are requests for a look."""
    results = ping_all(Tools(call.host, Installation(call.host)), [Ping(**ping) for ping in pings]) if pings else []
    return {"pings": as_plain(tuple(results)), "versions": [_look(call, request) for request in jobs]}


def _look(call: Call, request: Mapping[str, Any]) -> Values:
    # Imported late: a server compiles what it imports on every call, and many checks look into no job.
    from .inside import look_at

    return look_at(call, request)
