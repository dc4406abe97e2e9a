"""Reads a table's values the way HCCL does, and the checks that several formats share.

A value of the wrong type reads as None here: shape.py reports it, and the rules pass over it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from ..findings import ERROR, WARNING, Finding, error, join_names, repeats, short_repr

T = TypeVar("T")

BAD_VALUE = "EI0014"
BAD_KEY = "EI0017"
_DECIMAL_PREFIX = re.compile(r"[ \t\n\r\v\f]*\+?(?=[0-9])0*([0-9]*)")


@dataclass(frozen=True)
class Node:
    """One JSON object of a table, with the server and NPU that findings about it name."""

    fields: dict[str, Any]
    path: str = ""
    host: str | None = None
    device: int | None = None

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        return value if isinstance(value, str) else None

    def number(self, key: str) -> int | None:
        return decimal(self.text(key))

    def integer(self, key: str) -> int | None:
        value = self.fields.get(key)
        return value if type(value) is int else None

    def length(self, key: str) -> int | None:
        value = self.fields.get(key)
        return len(value) if isinstance(value, list) else None

    def children(self, key: str) -> list[Node]:
        items = self.fields.get(key)
        return [
            Node(
                item,
                f"{self.path}/{key}/{index}",
                item["server_id"][:70] if isinstance(item.get("server_id"), str) else self.host,
                decimal(item.get("device_id")) if "device_id" in item else self.device,
            )
            for index, item in enumerate(items if isinstance(items, list) else ())
            if isinstance(item, dict)
        ]

    def finding(self, severity: str, key: str, rule: str, message: str, fix: str, code: str | None = None) -> Finding:
        where = f"{self.path}/{key}" if key else self.path
        return Finding(severity, rule, message, fix, host=self.host, device=self.device, path=where, code=code)

    def error(self, key: str, rule: str, message: str, fix: str, code: str | None = None) -> Finding:
        return self.finding(ERROR, key, rule, message, fix, code)

    def warning(self, key: str, rule: str, message: str, fix: str) -> Finding:
        return self.finding(WARNING, key, rule, message, fix)


def decimal(text: Any) -> int | None:
    """HCCL reads a decimal prefix of up to 32 bits: '1abc' is 1, and '0x40' is 0."""
    if not isinstance(text, str):
        return None
    if not (len(text) < 10 and text.isascii() and text.isdigit()):
        match = _DECIMAL_PREFIX.match(text)
        if not match or len(match[1]) > 10:
            return None
        text = match[1] or "0"
    return int(text) if int(text) <= 0xFFFFFFFF else None


def check_numbers(node: Node, *keys: str) -> Iterator[Finding]:
    for key in keys:
        text = node.text(key)
        if text is None:
            continue
        number = decimal(text)
        if number is None:
            message = f"{key} is {short_repr(text)}, not a number from 0 to 4294967295."
            yield node.error(key, "not-a-number", message, "Write a decimal number.", BAD_VALUE)
        elif text != str(number):
            severity = ERROR if re.match(r"\s*0[xX]0*[1-9a-fA-F]", text) else WARNING
            message = f"HCCL reads {key} {short_repr(text)} as {number}."
            yield node.finding(severity, key, "misread-number", message, "Write plain decimal digits.")


def check_count(node: Node, key: str, actual: int | None, what: str, code: str | None = None) -> Iterator[Finding]:
    yield from check_numbers(node, key)
    stated = node.number(key)
    if stated is not None and actual is not None and stated != actual:
        yield node.error(key, "wrong-count", f"{key} is {stated}, but {what} come to {actual}.", "Correct it.", code)


def check_length(node: Node, key: str, least: int, most: int, code: str | None = None) -> Iterator[Finding]:
    text = node.text(key)
    size = None if text is None else len(text.encode("utf-8", "replace"))
    if size is not None and not least <= size <= most:
        yield node.error(key, "bad-length", f"{key} has {size} bytes.", f"Give it {least} to {most}.", code)


def check_range(node: Node, key: str, value: int | None, least: int, most: int) -> Iterator[Finding]:
    if value is not None and not least <= value <= most:
        yield node.error(key, "out-of-range", f"{key} is {short_repr(value)}.", f"Use {least} to {most}.")


def check_ranks(ranks: list[tuple[Node, int | None]], code: str | None) -> Iterator[Finding]:
    """Together the ranks are exactly 0 to N-1."""
    free = sorted(set(range(len(ranks))) - {rank for _node, rank in ranks})
    fix = f"Number the ranks from 0 to {len(ranks) - 1}. Unused: {join_names(free)}."
    for (node, rank), (first, _rank) in repeats(ranks, lambda pair: pair[1]):
        yield node.error("rank_id", "duplicate-rank", f"Rank {short_repr(rank)} is also at {first.path}.", fix, code)
    for node, rank in ranks:
        if rank is not None and not 0 <= rank < len(ranks):
            yield node.error("rank_id", "rank-gap", f"Rank {short_repr(rank)} leaves a gap.", fix, code)


def check_status(table: Node) -> Iterator[Finding]:
    status = table.text("status")
    if status not in (None, "completed"):
        message = f"status is {short_repr(status)}, so HCCL waits for 30 minutes for it to become 'completed'."
        yield error("not-completed", message, "Set it to 'completed', in lower case.", path="/status")


@dataclass(frozen=True)
class Server:
    node: Node
    devices: list[Node]
    ranks: list[int]


@dataclass(frozen=True)
class ServerList:
    node: Node
    version: str
    servers: list[Server]
    devices: list[Node]
    pods: list[Node]
    pod_of: dict[str, Node]

    @property
    def has_pod_data(self) -> bool:
        return "super_pod_list" in self.node.fields or any("super_device_id" in d.fields for d in self.devices)

    def reads_pods(self, generation: str | None) -> bool:
        return self.version == "1.2" and generation in (None, "a3") and "super_pod_list" in self.node.fields


def read_server_list(table: dict[str, Any], version: str) -> ServerList:
    root = Node(table)
    servers = []
    for node in root.children("server_list"):
        devices = node.children("device")
        ranks = [rank for rank in (device.number("rank_id") for device in devices) if rank is not None]
        servers.append(Server(node, devices, ranks))
    pods = root.children("super_pod_list")
    # Where a server is in two pods, HCCL takes the last.
    pod_of = {member.host: pod for pod in pods for member in pod.children("server_list") if member.host is not None}
    return ServerList(root, version, servers, [d for server in servers for d in server.devices], pods, pod_of)
