"""Chooses which NPUs ping which. Only pairs that should connect are pinged."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from ...module_utils.errors import AscendError
from .fabrics import Fabric, Npu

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
            one_card = one.seat is other.seat and one.device.card_id == other.device.card_id
            if one is not other and not (kind == "roce" and one_card):
                address = (other.device.ip if kind == "roce" else other.device.vnic_ip) or ""
                pings.append(Ping(kind, number, one.seat.name, one.id, other.seat.name, other.id, address))
    return list(dict.fromkeys(pings))


def _planes(fabric: Fabric) -> Iterator[tuple[str, list[list[Npu]]]]:
    """Each plane's kind, and its NPUs server by server. A link that is down is known to be, and is left out."""
    planes: dict[tuple[str, object], dict[str, list[Npu]]] = {}
    for npu in fabric.npus:
        keys: list[tuple[str, object]] = []
        if npu.device.ip and npu.live("link") != "DOWN":
            keys.append(("roce", (fabric.rail(npu), ":" in npu.device.ip)))
        if npu.device.vnic_ip and npu.seat.facts.super_pod_id is not None:
            keys.append(("hccs", npu.seat.facts.super_pod_id))
        for key in keys:
            planes.setdefault(key, {}).setdefault(npu.seat.name, []).append(npu)
    return ((kind, list(servers.values())) for (kind, _key), servers in planes.items())


def _sample(servers: list[list[Npu]]) -> Iterator[tuple[Npu, Npu]]:
    """Five pings from each NPU, however large the cluster.

    Straight and crossed to the next server tell direct cabling. Those further on step over a faulty server and across
    a split. The one within the server shows that an NPU is well when all of its remote peers are not.
    """
    for index, own in enumerate(servers):
        beside = 3 if own[0].seat.generation == "a3" and len(own) > 3 else 1
        for step, shift in ((1, 0), (1, 1), (2, 3), (len(servers) // 2, 5), (0, beside)):
            targets = servers[(index + step) % len(servers)]
            yield from ((npu, targets[(place + shift) % len(targets)]) for place, npu in enumerate(own))
