"""Chooses which NPUs ping which, and names from the failed pings the NPU or the split at fault."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

from ...module_utils.errors import AscendError
from ..findings import ERROR, WARNING, Finding, error, join_names, npus, plural, warning
from .fabrics import Fabric, Npu, components

# All pairs of this many NPUs are about 260,000 pings.
_MOST_FOR_ALL_PAIRS = 512
KIND_NAMES = {"roce": "RoCE", "hccs": "HCCS"}


@dataclass(frozen=True)
class Ping:
    """NPUs of one `plane` should all connect. The results are null until it has run, and after an error."""

    kind: str
    plane: int
    host: str
    device: int
    target_host: str
    target_device: int
    address: str
    sent: int | None = None
    received: int | None = None
    error: str | None = None


def plan_pings(fabrics: list[Fabric], all_pairs: bool) -> list[Ping]:
    pings = []
    planes = [plane for fabric in fabrics for plane in _planes(fabric) if len(plane[1]) > 1]
    for number, (kind, servers) in enumerate(planes):
        npus = [npu for own in servers for npu in own]
        if all_pairs and len(npus) > _MOST_FOR_ALL_PAIRS:
            raise AscendError(
                f"All pairs are pinged for up to {_MOST_FOR_ALL_PAIRS} NPUs, not {len(npus)}. Use --limit."
            )
        for one, other in permutations(npus, 2) if all_pairs else _sample(servers):
            # The two dies of an A3 card may not reach each other over RoCE.
            one_card = one.job_server is other.job_server and one.device.card_id == other.device.card_id
            if one is not other and not (kind == "roce" and one_card):
                address = (other.device.ip if kind == "roce" else other.device.vnic_ip) or ""
                pings.append(Ping(kind, number, one.job_server.name, one.id, other.job_server.name, other.id, address))
    return list(dict.fromkeys(pings))


def _planes(fabric: Fabric) -> Iterator[tuple[str, list[list[Npu]]]]:
    """Each plane's kind, and its NPUs server by server. A link that is down is known to be, and is left out."""
    planes: dict[tuple[str, object], dict[str, list[Npu]]] = {}
    for npu in fabric.npus:
        keys: list[tuple[str, object]] = []
        if npu.device.ip and npu.live("link") != "DOWN":
            keys.append(("roce", (fabric.rail(npu), ":" in npu.device.ip)))
        if npu.device.vnic_ip and npu.job_server.facts.super_pod_id is not None:
            keys.append(("hccs", npu.job_server.facts.super_pod_id))
        for key in keys:
            planes.setdefault(key, {}).setdefault(npu.job_server.name, []).append(npu)
    return ((kind, list(servers.values())) for (kind, _key), servers in planes.items())


def _sample(servers: list[list[Npu]]) -> Iterator[tuple[Npu, Npu]]:
    """Five pings from each NPU, however large the cluster.

    Straight and crossed to the next server tell direct cabling. Those further on step over a faulty server and across
    a split. The one within the server shows that an NPU is well when all of its remote peers are not.
    """
    for index, own in enumerate(servers):
        beside = 3 if own[0].job_server.generation == "a3" and len(own) > 3 else 1
        for step, shift in ((1, 0), (1, 1), (2, 3), (len(servers) // 2, 5), (0, beside)):
            targets = servers[(index + step) % len(servers)]
            yield from ((npu, targets[(place + shift) % len(targets)]) for place, npu in enumerate(own))


End = tuple[str, int]

_FIXES = {"roce": "its cable, switch port, VLAN, address and gateway", "hccs": "its super pod cabling and switch"}
_MOST_PARTS = 8


def check_pings(pings: Iterable[Ping]) -> Iterator[Finding]:
    planes: dict[int, list[Ping]] = {}
    unrun: dict[str, list[Ping]] = {}
    for ping in pings:
        (planes.setdefault(ping.plane, []) if ping.sent else unrun.setdefault(ping.host, [])).append(ping)
    for host, own in unrun.items():
        message = (
            f"{plural(len(own), 'ping')} from {npus({ping.device for ping in own})} could not run: {own[0].error}."
        )
        yield warning("ping-not-run", message, "Run with become, and try that command on the server.", host=host)
    for plane in planes.values():
        yield from _plane(plane, plane[0].kind)


def _ends(ping: Ping) -> tuple[End, End]:
    return (ping.host, ping.device), (ping.target_host, ping.target_device)


def _plane(pings: list[Ping], kind: str) -> Iterator[Finding]:
    name = KIND_NAMES[kind]
    everyone = dict.fromkeys(_ends(ping)[side] for side in (0, 1) for ping in pings)
    parts = components(everyone, (_ends(ping) for ping in pings if ping.received))
    silent = {part[0] for part in parts if len(part) == 1}
    if len(silent) == len(everyone):
        message = f"No ping over {name} was answered, among {_describe(list(everyone), everyone)}."
        yield error("fabric-down", message, "Check the switches, their VLANs and the cabling.")
        return
    for host, npu in sorted(silent):
        message = f"NPU {npu} reaches no other over {name}, and none reaches it."
        yield error("npu-unreachable", message, f"Check {_FIXES[kind]}.", host=host, device=npu)
    rest = [ping for ping in pings if silent.isdisjoint(_ends(ping))]
    parts = sorted((part for part in parts if len(part) > 1), key=len, reverse=True)
    part_of = {end: number for number, part in enumerate(parts) for end in part}
    within = [ping for ping in rest if len({part_of[end] for end in _ends(ping)}) == 1]
    remote = [ping for ping in rest if ping.host != ping.target_host]
    crossed = [ping for ping in remote if ping.device != ping.target_device]
    if crossed and not any(ping.received for ping in crossed) and any(ping.received for ping in remote):
        hosts = list(dict.fromkeys(host for host, _npu in everyone))
        message = f"On {join_names(hosts)}, an NPU reaches over {name} only those of its own id, as with direct cables."
        yield error("direct-cabling", message, "Connect them through a switch: most jobs need every pair.", hosts=hosts)
        within = [ping for ping in within if ping.device == ping.target_device]
    elif len(within) < len(rest):
        yield from _split(parts, everyone, kind)
    yield from _blame([ping for ping in within if not ping.received], within, ERROR, "ping-failed", "get no answer")
    lossy = [ping for ping in within if ping.received and ping.received != ping.sent]
    yield from _blame(lossy, within, WARNING, "packet-loss", "lose packets")


def _split(parts: list[list[End]], everyone: Iterable[End], kind: str) -> Iterator[Finding]:
    fix = (
        "Check the links and routes between their switches." if kind == "roce" else "Check the pod's switches and ids."
    )
    if len(parts) > _MOST_PARTS:
        message = f"The {KIND_NAMES[kind]} fabric falls into {len(parts)} parts that the pings could not join."
        yield error("split-fabric", message, f"{fix} ascend_pings: all shows the parts exactly.")
        return
    for part in parts[1:]:
        cut_off, largest = _describe(part, everyone), _describe(parts[0], everyone)
        message = f"The {KIND_NAMES[kind]} fabric is split: {cut_off} cannot reach {largest}."
        hosts = list(dict.fromkeys(host for host, _npu in part))
        yield error("split-fabric", message, fix, **({"hosts": hosts} if len(hosts) > 1 else {"host": hosts[0]}))


def _describe(part: list[End], everyone: Iterable[End]) -> str:
    sizes = Counter(host for host, _npu in everyone)
    by_host: dict[str, list[int]] = {}
    for host, npu in part:
        by_host.setdefault(host, []).append(npu)
    return join_names(host if len(ids) == sizes[host] else f"{host} ({npus(ids)})" for host, ids in by_host.items())


def _blame(bad: list[Ping], pings: list[Ping], severity: str, rule: str, symptom: str) -> Iterator[Finding]:
    """The NPU that explains the most bad pings is named first, and those pings then count against no other."""
    totals = Counter(end for ping in pings for end in _ends(ping)) if bad else Counter()
    involved: dict[End, list[Ping]] = {}
    for ping in bad:
        for end in _ends(ping):
            involved.setdefault(end, []).append(ping)
    unexplained = set(bad)
    for end in sorted(involved, key=lambda end: -len(involved[end]) / totals[end]):
        own = unexplained.intersection(involved[end])
        if len(own) > 1:
            unexplained -= own
            kind = involved[end][0].kind
            message = (
                f"{len(involved[end])} of {totals[end]} {KIND_NAMES[kind]} pings from and to NPU {end[1]} {symptom}."
            )
            yield Finding(severity, rule, message, f"Check {_FIXES[kind]}.", host=end[0], device=end[1])
    for ping in (ping for ping in bad if ping in unexplained):
        target = f"NPU {ping.target_device} of {ping.target_host}"
        message = f"{KIND_NAMES[ping.kind]} pings from NPU {ping.device} to {target} {symptom}."
        yield Finding(severity, rule, message, "Check the path between the two.", host=ping.host, device=ping.device)
