"""Discovery and the look inside the jobs in one call. It has its own file, since an order brings all its imports."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from .call import Call, Values
from .discovery import discover as discover_server


def discover(
    call: Call, discovery: Mapping[str, Any], looks: Sequence[Mapping[str, Any]], also_running: bool
) -> Values:
    found = discover_server(call, **discovery)
    wanted = [one for one in looks if also_running or not found["runs"].get(one["job"], {}).get("is_active")]
    if not wanted:
        return found
    # Imported late: a server compiles what it imports on every call.
    from .inside import look

    return {**found, **look(call, wanted)}
