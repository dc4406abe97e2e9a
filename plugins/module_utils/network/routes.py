"""Finds the routes, rules and ARP entries in hccn.conf that new addresses would delete or leave out of date.

They are the user's, so such a change is refused. The planner and the module share this.
"""

from __future__ import annotations

import contextlib
import ipaddress
import re
from typing import Collection, Iterator, Mapping

from ..errors import AscendError
from ..hccn_tool import ConfEntry, conf_entries, ip_of
from ..lists import format_ids
from .conf_file import CONF, saved_route
from .ports import Port

_KEY = re.compile(r"(ip_route|ip_rule|arp|IPv6neigh|(?:IPv6)?route_address_\S+)_([0-9]{1,9})")
# These tie the address of another NPU to its MAC address.
_NEIGHBOUR_KEYS = ("arp", "IPv6neigh")
_ADDRESSES = ("address", "ipv6_address")

ROUTE_FIX = (
    "Keep the addresses. Or correct or delete those lines, run again, and then restart the server that has "
    "them, so that its NPUs load them."
)


def route_lines(conf_text: str) -> str:
    """The file with all other lines left empty, so that these keep their numbers."""
    numbers = {entry.number for entry in conf_entries(conf_text) if _KEY.fullmatch(entry.key)}
    lines = [line if number in numbers else "" for number, line in enumerate(conf_text.split("\n"), 1)]
    return "\n".join(lines).rstrip()


def old_ips(ports: Mapping[int, Port], pending: Mapping[int, Mapping[str, str]]) -> set[str]:
    """The addresses that NPUs give up. `pending` holds the settings that are to be set, by NPU."""
    ips = set()
    for npu, name, new in _new_addresses(pending):
        for old in (ports[npu].live.get(name), ports[npu].saved.get(name)):
            if old and ip_of(old) != ip_of(new):
                ips.add(ip_of(old))
    return ips


def named_ips(entry: ConfEntry) -> set[str]:
    """The addresses that a route, a rule or an ARP entry names."""
    ips = set()
    for word in re.split(r"[\s_/]+", f"{entry.key} {entry.value}"):
        with contextlib.suppress(ValueError):
            ips.add(str(ipaddress.ip_address(word)))
    return ips


def require_routes_kept(conf_text: str, ports: Mapping[int, Port], pending: Mapping[int, Mapping[str, str]]) -> None:
    """Raises AscendError if the new addresses among `pending` would harm a line of the server's hccn.conf."""
    new_addresses = [(npu, ipaddress.ip_interface(new)) for npu, _name, new in _new_addresses(pending)]
    if not new_addresses:
        return
    given_up = old_ips(ports, pending)
    deleted = []
    outdated = []
    for entry in conf_entries(conf_text):
        key = _KEY.fullmatch(entry.key)
        if not key:
            continue
        own = [address for npu, address in new_addresses if npu == int(key[2])]
        # The user may have corrected the line already for the address that its NPU gets in a swap.
        corrected = set() if key[1] in _NEIGHBOUR_KEYS else {str(address.ip) for address in own}
        route = saved_route(entry)
        if route and any(one.version == route.next_hop.version and route.next_hop not in one.network for one in own):
            deleted.append(entry)
        elif given_up.intersection(named_ips(entry) - corrected):
            outdated.append(entry)
    problems = []
    if deleted:
        problems.append(f"hccn_tool would delete {describe_lines(deleted)}: the next hop is outside the new subnet.")
    if outdated:
        problems.append(f"An old address would stay in {describe_lines(outdated)}.")
    if problems:
        npus = format_ids(npu for npu, _address in new_addresses)
        raise AscendError(f"The new address of NPU {npus} does not fit {CONF}. {' '.join(problems)} {ROUTE_FIX}")


def describe_lines(entries: Collection[ConfEntry]) -> str:
    """The numbers of the lines, with the first as an example."""
    first, *others = entries
    numbers = format_ids(entry.number for entry in entries)
    text = f"{first.key}={first.value}"[:100]
    return f"lines {numbers} (such as {text})" if others else f"line {numbers} ({text})"


def _new_addresses(pending: Mapping[int, Mapping[str, str]]) -> Iterator[tuple[int, str, str]]:
    for npu, settings in pending.items():
        for name in _ADDRESSES:
            if name in settings:
                yield npu, name, settings[name]
