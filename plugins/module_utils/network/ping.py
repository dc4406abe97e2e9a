"""Pings from a server's NPUs."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Sequence

from .. import hccn_tool
from ..errors import UnreadableError
from ..host import Reply
from ..tools import Tools

_SUMMARY = re.compile(r"\b([0-9]{1,9}) packets transmitted, ([0-9]{1,9}) received")


@dataclass(frozen=True)
class Ping:
    """One ping, and its result once it has run.

    `kind` is roce or hccs. An `error` means that the tool could not ping, which says nothing about the target.
    """

    physical_id: int
    address: str
    kind: str = "roce"
    sent: int | None = None
    received: int | None = None
    error: str | None = None


def ping_all(tools: Tools, pings: Sequence[Ping]) -> list[Ping]:
    """Return the pings with their results, in order. All NPUs ping at once, each one target after the other."""
    by_npu: dict[int, list[Ping]] = {}
    for ping in pings:
        by_npu.setdefault(ping.physical_id, []).append(ping)
    results: dict[Ping, Ping] = {}
    with ThreadPoolExecutor(max(len(by_npu), 1)) as pool:
        for done in pool.map(partial(_ping_from_one_npu, tools), by_npu.values()):
            results.update(done)
    return [results[ping] for ping in pings]


def read_summary(reply: Reply) -> tuple[int, int]:
    """The packets sent and received.

    The exit status is no guide: -ping exits 1 if one packet is late, and -hccs_ping exits 0 if all are lost.
    """
    match = _SUMMARY.search(reply.text)
    if match and int(match[1]):
        return int(match[1]), int(match[2])
    hccn_tool.raise_failure(reply)
    raise UnreadableError(reply.account)


def _ping_from_one_npu(tools: Tools, pings: list[Ping]) -> dict[Ping, Ping]:
    results = {}
    hung_reason = None
    for ping in pings:
        if hung_reason:
            results[ping] = replace(ping, error=hung_reason)
            continue
        try:
            sent, received = tools.hccn_tool(ping.physical_id, _arguments(ping), read_summary)
            results[ping] = replace(ping, sent=sent, received=received)
        except UnreadableError as error:
            results[ping] = replace(ping, error=error.reason)
            if error.hung:
                hung_reason = error.reason
    return results


def _arguments(ping: Ping) -> list[str]:
    if ":" in ping.address:
        return ["-ping", "-inet6", "-g", "ipv6_address", ping.address]
    return ["-hccs_ping" if ping.kind == "hccs" else "-ping", "-g", "address", ping.address]
