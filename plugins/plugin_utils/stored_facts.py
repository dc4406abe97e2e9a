"""Turns `ansible_facts.ascend` back into `Facts`. It may come from a fact cache or from a user, so it is validated.

schemas/facts.json has the keys and types. Any key may be missing or null, and unknown keys are ignored.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.facts import FORMAT, GENERATIONS, Cpus, Device, Facts, Links, NumaNode, PciNpu, Process, Unknown
from ..module_utils.host import is_utf8
from ..module_utils.lists import HIGHEST_NPU, is_cpu_list
from .findings import short_repr
from .options import plain
from .schemas import schema_validator

# The private fact in which the cache keeps what each server's job files are made for, for a later run's --limit.
DEPLOYED_FACT = "_ascend_deployed"
# By job and file name, as Deployment.digests gives them.
Digests = Mapping[str, Mapping[str, str]]

MAX_SERVERS = 4096
# The largest integer that schemas/facts.json takes.
_MAX_INTEGER = 10**10 - 1
_FIX = "Gather them again with npuops.ascend.npu_facts."

# The shapes of the facts that have passed the schema. See _validate.
_valid_shapes: set[object] = set()


def read_named_facts(stored: Any) -> dict[str, Facts]:
    """Takes one server's facts, a list of them, or a mapping from names to them.

    Servers without names are named by their addresses, or server1, server2 and so on if two have the same address.
    """
    if isinstance(stored, Mapping) and "format" not in stored:
        return _read_servers(stored)
    if not isinstance(stored, (list, tuple)):
        stored = [stored]
    by_number = _read_servers({f"server{number}": facts for number, facts in enumerate(stored, 1)})
    by_address = {facts.host_ip or name: facts for name, facts in by_number.items()}
    return by_address if len(by_address) == len(by_number) else by_number


def read_facts(stored: Any) -> Facts:
    """Takes one server's facts, which have been through `plain`."""
    if not isinstance(stored, Mapping) or "format" not in stored:
        raise AscendError(f"The facts are not the value of ansible_facts.ascend. {_FIX}")
    if stored["format"] != FORMAT:
        found = short_repr(stored["format"])
        raise AscendError(f"The facts have format {found}, and this release reads {FORMAT}. {_FIX}")
    if stored.get("generation") not in (None, *GENERATIONS):
        raise AscendError(f"The facts name the unknown generation {short_repr(stored['generation'])}. {_FIX}")
    _validate(dict(stored))
    return Facts(
        subsets=tuple(stored.get("subsets") or ()),
        generation=stored.get("generation"),
        host_ip=_address(stored, "host_ip"),
        container_ip=_address(stored, "container_ip"),
        host_interface=stored.get("host_interface"),
        driver_version=stored.get("driver_version"),
        firmware_version=stored.get("firmware_version"),
        cann_version=stored.get("cann_version"),
        numa_nodes=_numa_nodes(stored.get("numa_nodes")),
        cpus=_cpus(stored.get("cpus")),
        pci_npus=_pci_npus(stored.get("pci_npus")),
        links=_links(stored.get("links")),
        host_memory_mb=stored.get("host_memory_mb"),
        super_pod_id=stored.get("super_pod_id"),
        dead_cards=stored.get("dead_cards"),
        devices=tuple(map(_device, stored.get("devices") or ())),
        unknown=tuple(map(_unknown, stored.get("unknown") or ())),
    )


def _read_servers(stored: Mapping[Any, Any]) -> dict[str, Facts]:
    if len(stored) > MAX_SERVERS:
        raise AscendError(f"These are the facts of {len(stored):,} servers. Give those of at most {MAX_SERVERS:,}.")
    servers = {}
    for name, facts in stored.items():
        try:
            servers[str(plain(name))] = read_facts(plain(facts))
        except AscendError as failure:
            raise AscendError(f"{name}: {failure}") from None
    return servers


def _validate(stored: dict[str, Any]) -> None:
    """jsonschema is too slow to run for each of 1,000 servers, so it runs once for all facts of the same shape."""
    shape = _shape_of(stored)
    if shape in _valid_shapes:
        return
    failure = next(schema_validator("facts", "facts").iter_errors(stored), None)
    if failure is not None:
        raise _damaged("/".join(map(str, failure.absolute_path)), failure.instance)
    _valid_shapes.add(shape)


def _shape_of(value: Any) -> object:
    """All that the schema can tell about a value. Two values of the same shape both pass it, or both fail."""
    kind = type(value)
    if kind is str:
        return "text" if value.isascii() or is_utf8(value) else "invalid text"
    if kind is int:
        if 0 <= value <= HIGHEST_NPU:
            return "NPU number"
        return "integer" if abs(value) <= _MAX_INTEGER else "huge integer"
    if kind is dict:
        return (tuple(value), tuple([_shape_of(item) for item in value.values()]))
    if kind is list:
        return frozenset([_shape_of(item) for item in value])
    return kind


def _device(stored: Mapping[str, Any]) -> Device:
    processes = stored.get("processes")
    return Device(
        physical_id=stored.get("physical_id"),
        logic_id=stored.get("logic_id"),
        card_id=stored.get("card_id"),
        chip_id=stored.get("chip_id"),
        name=stored.get("name"),
        bus_id=stored.get("bus_id"),
        numa_node=stored.get("numa_node"),
        memory_total_mb=stored.get("memory_total_mb"),
        memory_used_mb=stored.get("memory_used_mb"),
        processes=None if processes is None else tuple(map(_process, processes)),
        health=stored.get("health"),
        ip=stored.get("ip"),
        vnic_ip=stored.get("vnic_ip"),
        super_device_id=stored.get("super_device_id"),
    )


def _process(stored: Mapping[str, Any]) -> Process:
    return Process(stored.get("pid") or 0, stored.get("name"), stored.get("memory_mb"), stored.get("container_pid"))


def _numa_nodes(stored: list[dict[str, Any]] | None) -> tuple[NumaNode, ...] | None:
    if stored is None:
        return None
    nodes = []
    for node in stored:
        # A node may have memory and no CPUs.
        cpus = node.get("cpus") or ""
        if not is_cpu_list(cpus):
            raise _damaged("cpus", cpus)
        nodes.append(NumaNode(node.get("id") or 0, cpus, tuple(node.get("distances") or ())))
    return tuple(nodes)


def _cpus(stored: Mapping[str, Any] | None) -> Cpus | None:
    if stored is None:
        return None
    cpus = Cpus(
        architecture=stored.get("architecture") or "",
        online=stored.get("online") or "",
        shared_cores=tuple(stored.get("shared_cores") or ()),
        sockets=tuple(stored.get("sockets") or ()),
    )
    # The planners rely on this check, and divide by the lengths of these lists.
    for text in (cpus.online, *cpus.shared_cores, *cpus.sockets):
        if not text.strip() or not is_cpu_list(text):
            raise _damaged("cpus", text)
    return cpus


def _pci_npus(stored: list[dict[str, Any]] | None) -> tuple[PciNpu, ...] | None:
    if stored is None:
        return None
    return tuple(PciNpu(npu.get("bus_id") or "", npu.get("numa_node")) for npu in stored)


def _links(stored: Mapping[str, Any] | None) -> Links | None:
    if stored is None:
        return None
    return Links(tuple(stored.get("physical_ids") or ()), tuple(map(tuple, stored.get("matrix") or ())))


def _unknown(stored: Mapping[str, Any]) -> Unknown:
    return Unknown(
        fact=stored.get("fact") or "",
        devices=tuple(stored.get("devices") or ()),
        cause=stored.get("cause") or "",
        reason=stored.get("reason") or "",
        fix=stored.get("fix") or "",
    )


def _address(stored: Mapping[str, Any], key: str) -> str | None:
    """The address in its standard spelling."""
    text = stored.get(key)
    if text is None:
        return None
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise _damaged(key, text) from None


def _damaged(path: str, value: Any) -> AscendError:
    return AscendError(f"The facts are damaged: {path} is {short_repr(value)}. {_FIX}")
