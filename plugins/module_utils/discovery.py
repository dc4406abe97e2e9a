"""Gathers the facts of one server."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Collection

from . import sysfs
from .chips import find_chips
from .errors import UnreadableError
from .facts import ROCE_GENERATIONS, SUBSETS, Device, Facts, Links, Unknowns
from .host import Host
from .host_address import find_identity
from .installation import Installation
from .sysfs import read_cpus
from .tools import Tools

# One thread for each NPU of the largest server, and two for the questions about the whole server.
_THREADS = 34


def gather(host: Host, subsets: Collection[str], host_ip: str | None = None) -> Facts:
    desired = tuple(name for name in SUBSETS if name == "devices" or name in subsets or "all" in subsets)
    installation, unknowns = Installation(host), Unknowns()
    tools = Tools(host, installation)
    with ThreadPoolExecutor(_THREADS) as pool:
        asked_identity = pool.submit(find_identity, host, host_ip, unknowns)
        chips = find_chips(host, tools, pool, unknowns, "processes" in desired)
        # Without a map the devices are bare nodes, and the same cause would only be found again for each.
        mapped = any(device.card_id is not None for device in chips.devices)
        asked_links = pool.submit(_links, tools, chips.devices) if mapped and "links" in desired else None
        answers = list(pool.map(partial(_question, tools, chips.generation, desired, unknowns), chips.devices))
    identity = asked_identity.result()
    has_npu = bool(chips.devices or chips.generation)
    versions = has_npu and "versions" in desired
    return Facts(
        subsets=desired,
        generation=chips.generation,
        host_ip=identity.host_ip,
        host_interface=identity.host_interface,
        container_ip=identity.container_ip,
        driver_version=unknowns.attempt("driver_version", installation.driver_version) if has_npu else None,
        firmware_version=unknowns.attempt("firmware_version", installation.firmware_version) if versions else None,
        cann_version=unknowns.attempt("cann_version", installation.cann_version) if versions else None,
        super_pod_id=unknowns.attempt("super_pod_id", partial(_one_pod, [pod for _device, pod in answers])),
        dead_cards=chips.dead_cards,
        devices=tuple(device for device, _pod in answers),
        numa_nodes=unknowns.attempt("numa_nodes", partial(sysfs.numa_nodes, host)) if "numa" in desired else None,
        cpus=unknowns.attempt("cpus", partial(read_cpus, host)) if "numa" in desired else None,
        pci_npus=sysfs.pci_npus(host) if "numa" in desired else None,
        links=unknowns.attempt("links", asked_links.result) if asked_links else None,
        unknown=unknowns.entries(),
    )


def _question(
    tools: Tools, generation: str | None, desired: Collection[str], unknowns: Unknowns, device: Device
) -> tuple[Device, int | None]:
    """One NPU's queries, one after the other: a device answers "busy" to two at once. Also returns its pod."""
    npu = device.physical_id
    if npu is None or device.card_id is None or generation not in ROCE_GENERATIONS:
        return device, None
    place = None
    if generation == "a3" and "super_pod" in desired:
        place = unknowns.attempt("super_device_id", partial(tools.pod_place, device.card_id, device.chip_id), npu)
    ip = unknowns.attempt("ip", partial(tools.roce_address, npu), npu) if "network" in desired else None
    vnic_ip = None
    if generation == "a3" and ("vnic" in desired or ("network" in desired and ip is None and place is not None)):
        vnic_ip = unknowns.attempt("vnic_ip", partial(tools.vnic_address, npu), npu)
    device = replace(device, ip=ip, vnic_ip=vnic_ip, super_device_id=place.super_device_id if place else None)
    return device, place.super_pod_id if place else None


def _one_pod(pods: list[int | None]) -> int | None:
    found = sorted({pod for pod in pods if pod is not None})
    if len(found) > 1:
        raise UnreadableError(
            f"the NPUs report different super pods: {', '.join(map(str, found))}",
            "Correct the server's super pod configuration, then reset it.",
        )
    return found[0] if found else None


def _links(tools: Tools, devices: tuple[Device, ...]) -> Links:
    topology = tools.topology()

    def link(one: Device, other: Device) -> str | None:
        first, second = (d.physical_id if topology.by_physical_id else d.card_id for d in (one, other))
        # A matrix of cards says nothing about two chips on one card.
        if first is None or second is None or (first == second and one is not other):
            return None
        return topology.links.get((first, second))

    return Links(
        tuple(device.physical_id for device in devices),
        tuple(tuple(link(one, other) for other in devices) for one in devices),
    )
