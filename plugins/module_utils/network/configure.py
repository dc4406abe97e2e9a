"""Brings NPUs' ports to their desired settings: only what differs, in a safe order, and then read back."""

from __future__ import annotations

import contextlib
import fcntl
import ipaddress
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Iterator, Mapping, Sequence

from ..discovery import gather
from ..errors import AscendError, UnreadableError
from ..facts import ROCE_GENERATIONS, Facts
from ..hccn_tool import ip_of
from ..host import Host
from ..installation import Installation
from ..lists import format_ids
from ..managed_file import back_up, compare
from ..tools import Tools
from .desired import as_settings
from .ports import CONF, Port, read_conf, read_ports

DesiredFile = Mapping[int, Mapping[str, str]]

_ADDRESSES = {"address": "gateway", "ipv6_address": "ipv6_gateway"}
# Documentation ranges, so no NPU has them. The tool refuses the better-known 192.0.2.0/24 in a super pod.
_PARKING = {"address": "198.51.100.{}/24", "ipv6_address": "2001:db8::{}/64"}


@dataclass(frozen=True)
class Change:
    physical_id: int
    setting: str
    before: str | None
    after: str


class PartlyDoneError(AscendError):
    """Something was set before the failure."""


def configure(
    host: Host, wishes: Sequence[Mapping[str, Any]], force: bool, check_mode: bool
) -> tuple[list[Change], str | None] | None:
    """The changes and the backup of hccn.conf; None on hardware that has no such ports."""
    with contextlib.nullcontext() if check_mode else _alone(host):
        return _configure(host, wishes, force, check_mode)


@contextlib.contextmanager
def _alone(host: Host) -> Iterator[None]:
    """Two runs would mix their settings. The lock is on the tool, so it leaves no file and ends with its holder."""
    tool = host.find_tool("hccn_tool", [Installation(host).tools])
    with contextlib.ExitStack() as stack:
        try:
            if tool:
                fcntl.flock(stack.enter_context(open(host.outside(tool), "rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AscendError("Another run is setting this server's NPU network. Let it end, and run again.") from None
        except OSError:
            # Whoever cannot open the tool hears why when it is run.
            pass
        yield


def _configure(
    host: Host, wishes: Sequence[Mapping[str, Any]], force: bool, check_mode: bool
) -> tuple[list[Change], str | None] | None:
    facts = gather(host, ["processes", "super_pod"])
    facts.require_npus()
    if facts.generation not in ROCE_GENERATIONS:
        return None
    desired, conf = _desired(wishes, facts), read_conf(host)
    if conf is None:
        raise AscendError(f"{CONF} cannot be read. Run with become; if it is missing, create it or mount it.")
    tools = Tools(host, Installation(host))
    ports = read_ports(tools, conf, _names_to_read(desired, facts))
    changes = [
        Change(npu, name, ports[npu].live.get(name), settings[name])
        for npu, settings in desired.items()
        for name in ports[npu].pending(settings)
    ]
    _refuse_risks(changes, desired, ports, facts, force)
    if check_mode or not changes:
        return changes, None
    try:
        backup = back_up(compare(os.path.realpath(host.outside(CONF)), None))
    except OSError as error:
        raise AscendError(f"{CONF} cannot be backed up: {error.strerror}. Run with become, and check /etc.") from None
    backup = os.path.join(os.path.dirname(host.resolve(CONF)), os.path.basename(backup))
    try:
        _apply(host, tools, {npu: desired[npu] for npu in {change.physical_id for change in changes}}, ports)
    except UnreadableError as error:
        raise PartlyDoneError(
            f"{error.reason}. {error.fix} Then run again. The old settings are in {backup}."
        ) from None
    return changes, backup


def _desired(wishes: Sequence[Mapping[str, Any]], facts: Facts) -> DesiredFile:
    present = {device.physical_id for device in facts.devices if device.physical_id is not None}
    desired: dict[int, dict[str, str]] = {}
    for wish in wishes:
        npu = wish["physical_id"]
        if npu not in present or npu in desired:
            raise AscendError(f"NPU {npu} is not here, or is listed twice. List each of {format_ids(present)} once.")
        try:
            desired[npu] = as_settings(wish, facts.generation, facts.super_pod_id is not None)
        except AscendError as error:
            raise AscendError(f"NPU {npu}: {error}") from None
    groups = [npu // 4 for npu, settings in desired.items() if "gateway" in settings]
    if facts.generation == "910a" and len(groups) > len(set(groups)):
        raise AscendError("A 910A keeps one gateway for NPUs 0-3 and one for 4-7. Give it to one NPU of each group.")
    return desired


def _names_to_read(desired: DesiredFile, facts: Facts) -> dict[int, list[str]]:
    """Every NPU's address too, since another may hold the one that is desired, and a new address drops the gateway."""
    families = [name for name in _ADDRESSES if any(name in settings for settings in desired.values())]
    around = [*families, *(_ADDRESSES[name] for name in families)]
    npus = [device.physical_id for device in facts.devices if device.physical_id is not None]
    return {npu: list(dict.fromkeys([*desired[npu], *around])) if npu in desired else families for npu in npus}


def _refuse_risks(
    changes: list[Change], desired: DesiredFile, ports: Mapping[int, Port], facts: Facts, force: bool
) -> None:
    touched = {change.physical_id for change in changes}
    busy = [npu for npu in touched for device in facts.devices if device.physical_id == npu and device.processes != ()]
    if busy and not force:
        raise AscendError(f"Processes run on NPU {format_ids(busy)}, or cannot be listed. Stop them, or set force.")
    for name in _ADDRESSES:
        holders: dict[str, int] = {}
        for npu, port in ports.items():
            if name in port.unread and touched:
                raise AscendError(f"The address of NPU {npu} cannot be read: {port.unread[name]}. See to that first.")
            ip = _ip(desired.get(npu, {}).get(name) or port.live.get(name))
            if ip and holders.setdefault(ip, npu) != npu and touched & {npu, holders[ip]}:
                raise AscendError(f"NPUs {holders[ip]} and {npu} would both have {ip}. Give each its own address.")


def _apply(host: Host, tools: Tools, desired: DesiredFile, ports: Mapping[int, Port]) -> None:
    desired = {npu: {**_gateways_to_keep(settings, ports[npu]), **settings} for npu, settings in desired.items()}
    for npu, settings in desired.items():
        if "mtu" in ports[npu].pending(settings):
            tools.set_port(npu, "mtu", settings["mtu"])
    for name in _ADDRESSES:
        due = {npu: settings[name] for npu, settings in desired.items() if name in ports[npu].pending(settings)}
        _move_addresses(tools, name, due, {npu: _ip(port.live.get(name)) for npu, port in ports.items()})
    # Read again: a new address may have dropped the gateway.
    now = read_ports(tools, read_conf(host) or {}, desired)

    def finish(npu: int) -> None:
        for name in now[npu].pending(desired[npu]):
            tools.set_port(npu, name, desired[npu][name])

    with ThreadPoolExecutor(len(desired)) as pool:
        list(pool.map(finish, desired))
    for npu, port in read_ports(tools, read_conf(host) or {}, desired).items():
        for name, value in desired[npu].items():
            if port.live.get(name) != value:
                found = port.unread.get(name) or port.live.get(name, "nothing")
                raise UnreadableError(f"NPU {npu} was given {name} {value}, but reads back: {found}", "Check the NPU.")


def _gateways_to_keep(settings: Mapping[str, str], port: Port) -> dict[str, str]:
    return {
        gateway: port.saved[gateway]
        for name, gateway in _ADDRESSES.items()
        if name in settings and gateway in port.saved and port.saved[gateway] == port.live.get(gateway)
        if ipaddress.ip_address(port.saved[gateway]) in ipaddress.ip_interface(settings[name]).network
    }


def _move_addresses(tools: Tools, name: str, due: dict[int, str], held: dict[int, str | None]) -> None:
    """The tool refuses an address that a neighbour still has, so in a swap one NPU is parked first."""
    while due:
        holders = {npu: [other for other, ip in held.items() if other != npu and ip == _ip(due[npu])] for npu in due}
        npu = next((one for one in sorted(due) if not holders[one]), None)
        if npu is None:
            npu = holders[min(due)][0]
            address = _PARKING[name].format(npu + 1)
            if held[npu] == _ip(address):
                raise UnreadableError(f"NPU {npu} must be parked on {address}, which another wants", "Choose another.")
        else:
            address = due.pop(npu)
        tools.set_port(npu, name, address)
        held[npu] = _ip(address)


def _ip(address: str | None) -> str | None:
    return ip_of(address) if address else None
