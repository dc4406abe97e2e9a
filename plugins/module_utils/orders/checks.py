"""The order of `check` that follows discovery: pings between the NPUs, and the versions inside the jobs."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..errors import AscendError
from ..facts import as_plain
from ..installation import Installation
from ..network.ping import Ping, ping_all
from ..packing import unpack
from ..tools import Tools
from .call import Call, Values


def probe(call: Call, pings: Sequence[Mapping[str, Any]], jobs: Sequence[Mapping[str, Any]]) -> Values:
    """Each of `jobs` has a `request` and a packed `script`."""
    results = ping_all(Tools(call.host, Installation(call.host)), [Ping(**ping) for ping in pings]) if pings else []
    return {"pings": as_plain(tuple(results)), "versions": [_read_versions(call, **job) for job in jobs]}


def _read_versions(call: Call, request: Mapping[str, Any], script: str) -> Mapping[str, Any]:
    # Imported late: a server compiles what it imports on every call, and most checks read no job's versions.
    from ..job_environment import read_job_versions
    from ..runs.control import complete_launch

    try:
        return read_job_versions(call.host, complete_launch(request, call.login_uid), unpack(script), call.timeout)
    except AscendError as error:
        return {"error": str(error).rstrip(".")}
