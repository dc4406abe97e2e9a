"""Pings from a server's NPUs."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Sequence

from .. import hccn_tool
from ..errors import UnreadableError
from ..host import Reply
from ..tools import Tools

_SUMMARY = re.compile(r"\b([0-9]{1,9}) packets transmitted, ([0-9]{1,9}) received")


@dataclass(frozen=True)
class Ping:
    """`kind` is roce or hccs. With an `error` the tool could not ping, which says nothing about the target."""

    physical_id: int
    address: str
    kind: str = "roce"
    sent: int | None = None
    received: int | None = None
    error: str | None = None


def read_summary(reply: Reply) -> tuple[int, int]:
    """Not the exit status: -ping exits 1 if one packet is late, and -hccs_ping exits 0 if all are lost."""
    match = _SUMMARY.search(reply.text)
    if match and int(match[1]):
        return int(match[1]), int(match[2])
    hccn_tool.raise_failure(reply)
    raise UnreadableError(reply.account)


def ping_all(tools: Tools, pings: Sequence[Ping]) -> list[Ping]:
    """NPUs ping at once, each of them one target after the other."""
    npus = sorted({ping.physical_id for ping in pings})

    def from_npu(npu: int) -> dict[Ping, Ping]:
        done, hung = {}, None
        for ping in (one for one in pings if one.physical_id == npu):
            try:
                if hung:
                    raise hung
                sent, received = tools.hccn_tool(npu, _arguments(ping), read_summary)
                done[ping] = replace(ping, sent=sent, received=received)
            except UnreadableError as error:
                done[ping], hung = replace(ping, error=error.reason), error if error.hung else None
        return done

    with ThreadPoolExecutor(max(len(npus), 1)) as pool:
        results = {asked: result for done in pool.map(from_npu, npus) for asked, result in done.items()}
    return [results[ping] for ping in pings]


def _arguments(ping: Ping) -> list[str]:
    if ":" in ping.address:
        return ["-ping", "-inet6", "-g", "ipv6_address", ping.address]
    return ["-hccs_ping" if ping.kind == "hccs" else "-ping", "-g", "address", ping.address]
