"""Some settings take a port's link down for a while. This waits for the link, and records those drops as ours.

`check` reads the record, so that it does not blame the cable for them.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Collection, Iterator, Sequence

from .. import hccn_tool
from ..errors import AscendError, UnreadableError
from ..health_output import LinkHistory, parse_link_history
from ..host import Host
from ..packing import checksum
from ..tools import Tools

# A restart clears it, as it clears the NPUs' link history.
RECORD = "/run/npuops-link-drops.json"

# Huawei's manual says that the link needs 5 s or more.
LINK_WAIT_S = 60
_POLL_S = 0.5
# The tool's history holds no more.
_DROPS_KEPT = 5


@dataclass(frozen=True)
class OwnDrops:
    """The drops of one link that our settings caused: how many in all, and the last ones by the NPU's clock."""

    count: int = 0
    times: Sequence[int] = ()


def wait_for_link(tools: Tools, npu: int) -> bool:
    """Whether the link is up, or comes up in time."""
    deadline = time.monotonic() + LINK_WAIT_S
    while tools.port_setting(npu, "link") != "UP":
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True


def read_own_drops(host: Host) -> dict[int, OwnDrops]:
    """By physical id. A damaged record excuses nothing."""
    try:
        record = json.loads(host.read(RECORD) or "{}")
        return {int(npu): OwnDrops(int(one["count"]), list(map(int, one["times"]))) for npu, one in record.items()}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        return {}


@contextlib.contextmanager
def recording_drops(host: Host, tools: Tools, npus: Collection[int], warnings: list[str]) -> Iterator[None]:
    """Record the drops that these NPUs' links have meanwhile, even if a setting fails."""
    before = _histories(tools, npus)
    try:
        yield
    finally:
        record = read_own_drops(host)
        new = {}
        for npu, history in _histories(tools, before).items():
            count = history.downs - before[npu].downs
            if count > 0:
                old = record.get(npu, OwnDrops())
                times = [history.now - age for age, is_up in history.changes if not is_up][-count:]
                new[npu] = OwnDrops(old.count + count, [*old.times, *times][-_DROPS_KEPT:])
        try:
            if new:
                _write(host, {**record, **new})
        except (OSError, AscendError) as error:
            warnings.append(f"{RECORD} cannot be written ({error}), so check may count this change as a link flap.")


def _histories(tools: Tools, npus: Collection[int]) -> dict[int, LinkHistory]:
    """Without the NPUs that give none. `check` cannot count their drops either."""

    def history_of(npu: int) -> LinkHistory | None:
        with contextlib.suppress(UnreadableError):
            return tools.hccn_tool(npu, ["-link_stat", "-g"], partial(hccn_tool.read_query, parse_link_history))
        return None

    with ThreadPoolExecutor(max(len(npus), 1)) as pool:
        return {npu: history for npu, history in zip(npus, pool.map(history_of, npus)) if history}


def _write(host: Host, record: dict[int, OwnDrops]) -> None:
    # Imported late: check only reads the record, and a server compiles what it imports on every call.
    from ..managed_file import State, apply, compare

    content = json.dumps({npu: vars(drops) for npu, drops in record.items()}).encode()
    desired = State(checksum(content), os.geteuid(), None, 0o644)
    apply(compare(host.outside(RECORD), desired), content)
