"""Reads what `hccn_tool` prints on 910A, A2 and A3."""

from __future__ import annotations

import ipaddress
from typing import Callable

from .errors import NOT_SET, SEE_OUTPUT, UNSUPPORTED, PassingError, UnreadableError
from .host import Reply

_BUSY_STATUS = 11
_FIXES = (
    ("permission denied", "Run with become."),
    ("hccn.conf can't access", "Create /etc/hccn.conf, or mount it into the container."),
)


def read_address(reply: Reply, key: str) -> str:
    """The address after `key`: `ipaddr`, `ipv6_address` or `vnic ipaddr`."""
    raise_failure(reply)
    for line in reply.text.splitlines():
        # An IPv6 address holds colons, so only the first one divides.
        name, _colon, value = line.partition(":")
        if name.strip() == key:
            return _usable(value.strip(), reply)
    raise UnreadableError(reply.account, SEE_OUTPUT)


def read_with(parse: Callable[[str], str], reply: Reply) -> str:
    try:
        return parse(reply.text)
    except ValueError:
        raise_failure(reply)
        raise UnreadableError(reply.account, SEE_OUTPUT) from None


def raise_failure(reply: Reply) -> None:
    # The text decides, not the exit status: 13 means both "no address" and "wrong product".
    if "no ip was preset" in reply.text:
        raise UnreadableError("no address is set", cause=NOT_SET)
    if "no gateway was preset" in reply.text:
        raise UnreadableError("no gateway is set", cause=NOT_SET)
    if "not supported on this product" in reply.text or "does not support" in reply.text:
        raise UnreadableError(reply.account, cause=UNSUPPORTED)
    if reply.status == _BUSY_STATUS or "is busy" in reply.text or not reply.text.strip():
        raise PassingError(reply.account, "Wait for other users of hccn_tool to finish, then run again.")
    if reply.status != 0:
        raise UnreadableError(reply.account, next((fix for text, fix in _FIXES if text in reply.text), SEE_OUTPUT))


def _usable(text: str, reply: Reply) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        address = None
    if address is None or address.is_unspecified:
        raise UnreadableError(f"'{reply.command}' gives the placeholder {text[:60]!r}", cause=NOT_SET)
    return str(address)
