"""The kinds of server that can be simulated. Names, addresses and sizes are those of real machines."""

from __future__ import annotations

from dataclasses import dataclass

_910A_BUSES = (0xC1, 0x81, 0x41, 0x01, 0xC2, 0x82, 0x42, 0x02)
_A2_BUSES = (0xC1, 0x01, 0xC2, 0x02, 0x81, 0x41, 0x82, 0x42)
_A3_BUSES = (0x9D, 0x9F, 0x99, 0x9B, 0x95, 0x97, 0x91, 0x93, 0x8D, 0x8F, 0x89, 0x8B, 0x85, 0x87, 0x81, 0x83)
_KUNPENG_NODES = tuple(f"{24 * node}-{24 * node + 23}" for node in range(8))
_EIGHT = tuple(range(8))
_ONE_NODE = ("0-31",)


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
        """Whether cores have two threads. A node's second range then holds the twins of its first."""
        return "," in self.node_cpus[0]

    @property
    def has_roce(self) -> bool:
        return self.layout in ("910", "a3")

    def link(self, one: Chip, other: Chip) -> str:
        """What `npu-smi info -t topo` shows between two chips."""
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
    """One chip for each bus number and NUMA node, spread evenly over the cards."""
    per_card = len(buses) // len(cards)
    chips = []
    for physical_id, (bus, node) in enumerate(zip(buses, nodes)):
        card, chip_id = divmod(physical_id, per_card)
        bus_id = None if bus is None else f"0000:{bus:02x}:00.0"
        chips.append(Chip(physical_id, cards[card], chip_id, bus_id, node))
    return tuple(chips)


HARDWARE = {
    "none": Hardware(
        layout="310",
        name="",
        map_name="",
        pci_device="",
        memory_mb=0,
        driver="",
        chips=(),
        node_cpus=_ONE_NODE,
    ),
    "310": Hardware(
        layout="310",
        name="310",
        map_name="MiniD",
        pci_device="0xd100",
        memory_mb=8192,
        driver="21.0.4",
        chips=_chips((215,), (0xDA, 0xDC, 0xDD, 0xDB), (0,) * 4),
        node_cpus=_ONE_NODE,
    ),
    "310b": Hardware(
        layout="310",
        name="310B4",
        map_name="Ascend 310B4",
        pci_device="0xd105",
        memory_mb=15609,
        driver="23.0.0",
        chips=_chips((0,), (None,), (0,)),
        node_cpus=("0-3",),
        has_mcu=False,
        has_process_table=False,
    ),
    "310p": Hardware(
        layout="310",
        name="310P3",
        map_name="Ascend 310P3",
        pci_device="0xd500",
        memory_mb=21527,
        driver="24.1.0.1",
        chips=_chips((1, 2), (0x01, 0x06), (0, 0)),
        node_cpus=_ONE_NODE,
    ),
    "duo": Hardware(
        layout="310",
        name="310P3",
        map_name="Ascend 310P3",
        pci_device="0xd500",
        memory_mb=44280,
        driver="24.1.0.1",
        chips=_chips((1536, 1792, 2048, 2304), (6, 6, 7, 7, 8, 8, 9, 9), (0,) * 8),
        node_cpus=_ONE_NODE,
    ),
    "910a": Hardware(
        layout="910",
        name="910A",
        map_name="Ascend 910A",
        pci_device="0xd801",
        memory_mb=32768,
        driver="23.0.7",
        chips=_chips(_EIGHT, _910A_BUSES, (6, 4, 2, 0) * 2),
        node_cpus=_KUNPENG_NODES,
        has_mcu=False,
    ),
    "a2": Hardware(
        layout="910",
        name="910B3",
        map_name="Ascend 910B3",
        pci_device="0xd802",
        memory_mb=65536,
        driver="24.1.rc3",
        chips=_chips(_EIGHT, _A2_BUSES, (6, 0, 6, 0, 4, 2, 4, 2)),
        node_cpus=_KUNPENG_NODES,
    ),
    "a2_16": Hardware(
        layout="910",
        name="910B2C",
        map_name="Ascend 910B2C",
        pci_device="0xd802",
        memory_mb=65536,
        driver="23.0.2.1",
        chips=_chips(tuple(range(16)), tuple(range(0x19, 0xF9, 14)), (0, 0, 0, 0, 1, 1, 1, 1) * 2),
        node_cpus=("0-51,104-155", "52-103,156-207"),
    ),
    "a3": Hardware(
        layout="a3",
        name="Ascend910",
        map_name="Ascend910",
        pci_device="0xd803",
        memory_mb=65536,
        driver="25.2.0",
        chips=_chips(_EIGHT, _A3_BUSES, (-1,) * 16),
        node_cpus=tuple(f"{80 * node}-{80 * node + 79}" for node in range(4)),
    ),
    "950": Hardware(
        layout="950",
        name="Ascend950PR",
        map_name="Ascend950PR",
        pci_device="0xd806",
        memory_mb=131072,
        driver="25.7.rc1.6",
        chips=_chips(_EIGHT, tuple(range(0x01, 0xF1, 30)), (0, 0, 0, 0, 1, 1, 1, 1)),
        node_cpus=("0-63,128-191", "64-127,192-255"),
        has_mcu=False,
    ),
}
