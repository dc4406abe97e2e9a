"""Reads `ansible_facts.ascend` back into its typed form. It may come from a cache or from a user."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ..module_utils.errors import AscendError
from ..module_utils.facts import FORMAT, GENERATIONS, Cpus, Device, Facts, Links, NumaNode, PciNpu, Process, Unknown
from ..module_utils.host import is_utf8
from ..module_utils.lists import HIGHEST_NPU, is_cpu_list
from .findings import short_repr
from .options import plain

T = TypeVar("T")

MAX_SERVERS = 4096
_HIGHEST = 10**10
_FIX = "Gather them again with npuops.ascend.npu_facts."


def read_named_facts(stored: Any) -> dict[str, Facts]:
    """One server's facts, a list of them, or a mapping from names to them. Unnamed ones go by their addresses."""
    named = isinstance(stored, Mapping) and "format" not in stored
    several = stored if isinstance(stored, (list, tuple)) else [stored]
    given = stored if named else {f"server{number}": one for number, one in enumerate(several, 1)}
    if len(given) > MAX_SERVERS:
        raise AscendError(f"These are the facts of {len(given):,} servers. Give those of at most {MAX_SERVERS:,}.")
    servers = {}
    for name, one in given.items():
        try:
            servers[str(plain(name))] = read_facts(plain(one))
        except AscendError as failure:
            raise AscendError(f"{name}: {failure}") from None
    by_address = {facts.host_ip or name: facts for name, facts in servers.items()}
    return servers if named or len(by_address) < len(servers) else by_address


def read_facts(stored: Any) -> Facts:
    """`stored` has been through `plain`."""
    if not isinstance(stored, Mapping) or "format" not in stored:
        raise AscendError(f"The facts are not the value of ansible_facts.ascend. {_FIX}")
    if stored["format"] != FORMAT:
        raise AscendError(
            f"The facts have format {short_repr(stored['format'])}, and this release reads {FORMAT}. {_FIX}"
        )
    if stored.get("generation") not in (None, *GENERATIONS):
        raise AscendError(f"The facts name the unknown generation {short_repr(stored['generation'])}. {_FIX}")
    return Facts(
        subsets=_items(stored, "subsets", str),
        generation=stored.get("generation"),
        host_ip=_address(stored, "host_ip"),
        container_ip=_address(stored, "container_ip"),
        host_interface=_field(stored, "host_interface", str),
        driver_version=_field(stored, "driver_version", str),
        firmware_version=_field(stored, "firmware_version", str),
        cann_version=_field(stored, "cann_version", str),
        numa_nodes=_optional(stored, "numa_nodes", _numa_node),
        cpus=_cpus(_field(stored, "cpus", dict)),
        pci_npus=_optional(stored, "pci_npus", _pci_npu),
        links=_links(_field(stored, "links", dict)),
        super_pod_id=_field(stored, "super_pod_id", int),
        dead_cards=_npu_number(stored, "dead_cards"),
        devices=tuple(map(_device, _items(stored, "devices", dict))),
        unknown=tuple(map(_unknown, _items(stored, "unknown", dict))),
    )


def _device(stored: Mapping[str, Any]) -> Device:
    return Device(
        physical_id=_npu_number(stored, "physical_id"),
        logic_id=_field(stored, "logic_id", int),
        card_id=_field(stored, "card_id", int),
        chip_id=_field(stored, "chip_id", int),
        name=_field(stored, "name", str),
        bus_id=_field(stored, "bus_id", str),
        numa_node=_field(stored, "numa_node", int),
        memory_total_mb=_field(stored, "memory_total_mb", int),
        memory_used_mb=_field(stored, "memory_used_mb", int),
        processes=_optional(stored, "processes", _process),
        health=_field(stored, "health", str),
        ip=_field(stored, "ip", str),
        vnic_ip=_field(stored, "vnic_ip", str),
        super_device_id=_field(stored, "super_device_id", int),
    )


def _process(stored: Mapping[str, Any]) -> Process:
    pid, memory_mb, container_pid = (_field(stored, key, int) for key in ("pid", "memory_mb", "container_pid"))
    return Process(pid or 0, _field(stored, "name", str), memory_mb, container_pid)


def _numa_node(stored: Mapping[str, Any]) -> NumaNode:
    cpus = _field(stored, "cpus", str) or ""
    if not is_cpu_list(cpus):
        raise _damaged("cpus", cpus)
    return NumaNode(_field(stored, "id", int) or 0, cpus, _items(stored, "distances", int))


def _pci_npu(stored: Mapping[str, Any]) -> PciNpu:
    return PciNpu(_field(stored, "bus_id", str) or "", _field(stored, "numa_node", int))


def _cpus(stored: Mapping[str, Any] | None) -> Cpus | None:
    if stored is None:
        return None
    architecture, online = (_field(stored, key, str) or "" for key in ("architecture", "online"))
    cpus = Cpus(architecture, online, _items(stored, "shared_cores", str), _items(stored, "sockets", str))
    for text in (online, *cpus.shared_cores, *cpus.sockets):
        if not text.strip() or not is_cpu_list(text):
            raise _damaged("cpus", text)
    return cpus


def _links(stored: Mapping[str, Any] | None) -> Links | None:
    if stored is None:
        return None
    rows = tuple(_items({"matrix": row}, "matrix", str, type(None)) for row in _items(stored, "matrix", list))
    return Links(_items(stored, "physical_ids", int, type(None)), rows)


def _address(stored: Mapping[str, Any], key: str) -> str | None:
    text = _field(stored, key, str)
    try:
        return None if text is None else str(ipaddress.ip_address(text))
    except ValueError:
        raise _damaged(key, text) from None


def _npu_number(stored: Mapping[str, Any], key: str) -> int | None:
    number = _field(stored, key, int)
    if not 0 <= (number or 0) <= HIGHEST_NPU:
        raise _damaged(key, number)
    return number


def _optional(stored: Mapping[str, Any], key: str, read: Callable[[Mapping[str, Any]], T]) -> tuple[T, ...] | None:
    return None if stored.get(key) is None else tuple(map(read, _items(stored, key, dict)))


def _unknown(stored: Mapping[str, Any]) -> Unknown:
    fact, cause, reason, fix = (_field(stored, key, str) or "" for key in ("fact", "cause", "reason", "fix"))
    return Unknown(fact, _items(stored, "devices", int), cause, reason, fix)


def _field(stored: Mapping[str, Any], key: str, kind: type[T]) -> T | None:
    value: T | None = stored.get(key)
    if value is None or _is_sound(value, (kind,)):
        return value
    raise _damaged(key, value)


def _items(stored: Mapping[str, Any], key: str, *kinds: type) -> tuple[Any, ...]:
    items = _field(stored, key, list) or []
    if not all(_is_sound(item, kinds) for item in items):
        raise _damaged(key, items)
    return tuple(items)


def _is_sound(value: Any, kinds: tuple[type, ...]) -> bool:
    if type(value) is str:
        return str in kinds and is_utf8(value)
    return type(value) in kinds and (type(value) is not int or abs(value) < _HIGHEST)


def _damaged(key: str, value: Any) -> AscendError:
    return AscendError(f"The facts are damaged: {key} is {short_repr(value)}. {_FIX}")
