"""The order of `status`: each job's last run, and the NPUs that no job has."""

from __future__ import annotations

import contextlib
from typing import Any

from ..errors import AscendError
from ..host import Host
from ..lists import HIGHEST_CPU, parse_ids
from ..runs.description import describe_runs
from ..runs.records import Records
from ..sysfs import device_nodes
from .call import Call, Values

# A broken NPU can make npu-smi hang, and that is just when status is needed.
_LONGEST_TOOL_WAIT_S = 10


def read(call: Call) -> Values:
    runs = describe_runs(Records.of(call), closely=True, may_write=not call.check_mode)
    left = set(device_nodes(call.host))
    for run in runs.values():
        if run["is_active"]:
            with contextlib.suppress(AscendError, ValueError):
                left.difference_update(parse_ids(run.get("npus", ""), HIGHEST_CPU))
    host = call.host.with_timeout(min(call.timeout, _LONGEST_TOOL_WAIT_S))
    return {"runs": runs, "npus": _by_use(host, sorted(left)) if left else {}}


def _by_use(host: Host, npus: list[int]) -> dict[str, list[int]]:
    """Each of these NPUs is `free`, `busy` with a process that we did not start, or `unknown`."""
    # Imported late: a server compiles what it imports on every call, and the jobs of most have all their NPUs.
    from concurrent.futures import ThreadPoolExecutor

    from ..chips import find_chips
    from ..facts import Unknowns
    from ..installation import Installation
    from ..tools import Tools

    processes: dict[Any, Any] = {}
    with contextlib.suppress(AscendError), ThreadPoolExecutor(4) as pool:
        chips = find_chips(host, Tools(host, Installation(host)), pool, Unknowns(), with_processes=True)
        processes = {device.physical_id: device.processes for device in chips.devices}
    by_use: dict[str, list[int]] = {}
    for npu in npus:
        use = "unknown" if processes.get(npu) is None else "busy" if processes[npu] else "free"
        by_use.setdefault(use, []).append(npu)
    return by_use
