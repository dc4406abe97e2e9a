"""Reads /etc/hccn.conf, and guards it against what hccn_tool does to it by accident.

The file is changed in place and under the tool's own lock, since containers mount it.
"""

from __future__ import annotations

import contextlib
import fcntl
import ipaddress
import re
from dataclasses import dataclass
from typing import BinaryIO, Callable, Iterator

from ..errors import UnreadableError
from ..hccn_tool import ConfEntry, conf_entries
from ..host import Host

CONF = "/etc/hccn.conf"

# The keys of the three kinds of route, which end in the physical id.
_ROUTE_KEY = re.compile(r"(?:ip_route|(?:IPv6)?route_address_\S+)_([0-9]{1,9})")
_DESTINATION = re.compile(r"(?:=add |route_address_)([0-9A-Fa-f.:]+)(?:/|_netmask_)([0-9.]+)")
_NEXT_HOP = re.compile(r"(?:\bvia |gateway_|next_address_)([0-9A-Fa-f.:]+)")


@dataclass(frozen=True)
class SavedRoute:
    """`destination` is a subnet, or None if it cannot be read."""

    physical_id: int
    next_hop: ipaddress.IPv4Address | ipaddress.IPv6Address
    destination: str | None


def saved_routes(text: str) -> list[SavedRoute]:
    """The static routes in the file's text. Unlike other keys, ip_route_N may have several lines."""
    return list(filter(None, map(saved_route, conf_entries(text))))


def saved_route(entry: ConfEntry) -> SavedRoute | None:
    key = _ROUTE_KEY.fullmatch(entry.key)
    next_hop = _NEXT_HOP.search(entry.value)
    if key and next_hop:
        with contextlib.suppress(ValueError):
            return SavedRoute(int(key[1]), ipaddress.ip_address(next_hop[1]), _destination(entry))
    return None


def _destination(entry: ConfEntry) -> str | None:
    match = _DESTINATION.search(f"{entry.key}={entry.value}")
    if match:
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_network(f"{match[1]}/{match[2]}", strict=False))
    return None


def misread_lines(host: Host) -> list[int]:
    """The numbers of the lines that hccn_tool would not read as they are meant."""
    try:
        # Not Host.read, which hides Windows line ends.
        with open(host.outside(CONF), "rb") as file:
            text = _decode(file.read())
    except OSError:
        return []
    return [entry.number for entry in conf_entries(text) if not entry.is_exact]


def end_last_line(host: Host) -> None:
    """hccn_tool appends without doing so, which joins two lines and spoils both."""
    with _locked(host) as file:
        _append(file, [])


@contextlib.contextmanager
def keeping_lines(host: Host, is_needed: Callable[[str], bool]) -> Iterator[None]:
    """Put back the lines that the tool deletes meanwhile, even if it fails. `is_needed` is asked then, with a key."""
    with _locked(host) as file:
        before = conf_entries(_decode(file.read()))
    try:
        yield
    finally:
        with _locked(host) as file:
            after = conf_entries(_decode(file.read()))
            keys = {entry.key for entry in after}
            settings = {(entry.key, entry.value) for entry in after}
            lost = []
            for entry in before:
                is_replaced = entry.key in keys and not _ROUTE_KEY.fullmatch(entry.key)
                if (entry.key, entry.value) not in settings and not is_replaced and is_needed(entry.key):
                    lost.append(f"{entry.key}={entry.value}")
            _append(file, lost)


@contextlib.contextmanager
def _locked(host: Host) -> Iterator[BinaryIO]:
    try:
        with open(host.outside(CONF), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
    except OSError as error:
        raise UnreadableError(
            f"{CONF} cannot be written: {error.strerror}", "Run with become, and check /etc."
        ) from None


def _append(file: BinaryIO, lines: list[str]) -> None:
    file.seek(0)
    content = file.read()
    if content and not content.endswith(b"\n"):
        file.write(b"\n")
    for line in lines:
        file.write(f"{line}\n".encode("utf-8", "surrogateescape"))


def _decode(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")
