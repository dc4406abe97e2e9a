"""The kinds of server that can be simulated. Names, addresses and sizes are those of real machines."""

from __future__ import annotations

from dataclasses import dataclass

_910A_BUSES = (0xC1, 0x81, 0x41, 0x01, 0xC2, 0x82, 0x42, 0x02)
_A2_BUSES = (0xC1, 0x01, 0xC2, 0x02, 0x81, 0x41, 0x82, 0x42)
_A3_BUSES = tuple(bus + 2 * die for bus in range(0x9D, 0x80, -4) for die in (0, 1))
_KUNPENG_NODES = tuple(f"{24 * node}-{24 * node + 23}" for node in range(8))


@dataclass(frozen=True)
class Chip:
    physical_id: int
    card_id: int
    chip_id: int
    bus_id: str | None
    numa_node: int


@dataclass(frozen=True)
class Hardware:
    """`layout` picks npu-smi's tables: 310, 910, a3 or 950. `node_cpus` holds each NUMA node's CPU list."""

    layout: str
    name: str
    map_name: str
    pci_device: str
    memory_mb: int
    driver: str
    chips: tuple[Chip, ...]
    node_cpus: tuple[str, ...]
    has_mcu: bool = True
    has_process_table: bool = True

    @property
    def has_smt(self) -> bool:
        """Then each node's second range holds the second threads of its first."""
        return "," in self.node_cpus[0]

    @property
    def has_roce(self) -> bool:
        return self.layout in ("910", "a3")

    def link(self, one: Chip, other: Chip) -> str:
        if one == other:
            return "X"
        if self.layout == "a3":
            return "SIO" if one.card_id == other.card_id else "HCCS_SW"
        if self.layout == "950":
            return "UB" if one.card_id // 4 == other.card_id // 4 else "SYS"
        if one.card_id // 8 == other.card_id // 8:
            return "HCCS"
        if one.card_id % 8 == other.card_id % 8:
            return "PIX"
        return "PHB" if one.numa_node == other.numa_node else "SYS"


def _chips(cards: tuple[int, ...], buses: tuple[int | None, ...], nodes: tuple[int, ...]) -> tuple[Chip, ...]:
    per_card = len(buses) // len(cards)
    return tuple(
        Chip(n, cards[n // per_card], n % per_card, None if bus is None else f"0000:{bus:02x}:00.0", node)
        for n, (bus, node) in enumerate(zip(buses, nodes))
    )


_EIGHT = tuple(range(8))
_ONE_NODE = ("0-31",)

HARDWARE = {
    "none": Hardware("310", "", "", "", 0, "", (), _ONE_NODE),
    "310": Hardware(
        "310", "310", "MiniD", "0xd100", 8192, "21.0.4", _chips((215,), (0xDA, 0xDC, 0xDD, 0xDB), (0,) * 4), _ONE_NODE
    ),
    "310b": Hardware(
        *("310", "310B4", "Ascend 310B4", "0xd105", 15609, "23.0.0", _chips((0,), (None,), (0,)), ("0-3",)),
        has_mcu=False,
        has_process_table=False,
    ),
    "310p": Hardware(
        "310", "310P3", "Ascend 310P3", "0xd500", 21527, "24.1.0.1", _chips((1, 2), (0x01, 0x06), (0, 0)), _ONE_NODE
    ),
    "duo": Hardware(
        *("310", "310P3", "Ascend 310P3", "0xd500", 44280, "24.1.0.1"),
        _chips((1536, 1792, 2048, 2304), (6, 6, 7, 7, 8, 8, 9, 9), (0,) * 8),
        _ONE_NODE,
    ),
    "910a": Hardware(
        *("910", "910A", "Ascend 910A", "0xd801", 32768, "23.0.7"),
        _chips(_EIGHT, _910A_BUSES, (6, 4, 2, 0) * 2),
        _KUNPENG_NODES,
        has_mcu=False,
    ),
    "a2": Hardware(
        *("910", "910B3", "Ascend 910B3", "0xd802", 65536, "24.1.rc3"),
        _chips(_EIGHT, _A2_BUSES, (6, 0, 6, 0, 4, 2, 4, 2)),
        _KUNPENG_NODES,
    ),
    "a2_16": Hardware(
        *("910", "910B2C", "Ascend 910B2C", "0xd802", 65536, "23.0.2.1"),
        _chips(tuple(range(16)), tuple(range(0x19, 0xF9, 14)), (0, 0, 0, 0, 1, 1, 1, 1) * 2),
        ("0-51,104-155", "52-103,156-207"),
    ),
    "a3": Hardware(
        *("a3", "Ascend910", "Ascend910", "0xd803", 65536, "25.2.0"),
        _chips(_EIGHT, _A3_BUSES, (-1,) * 16),
        tuple(f"{80 * node}-{80 * node + 79}" for node in range(4)),
    ),
    "950": Hardware(
        *("950", "Ascend950PR", "Ascend950PR", "0xd806", 131072, "25.7.rc1.6"),
        _chips(_EIGHT, tuple(range(0x01, 0xF1, 30)), (0, 0, 0, 0, 1, 1, 1, 1)),
        ("0-63,128-191", "64-127,192-255"),
        has_mcu=False,
    ),
}
