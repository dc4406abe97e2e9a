"""Reads the short description of a cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .hardware import HARDWARE, Chip, Hardware

T = TypeVar("T")

# What the driver holds for a server that is in no super pod.
NO_SERVER_INDEX = 0x3FF


class SimulatorError(Exception):
    """A cluster cannot be built or started. The text says why."""


@dataclass(frozen=True)
class Reply:
    """Takes the place of a tool's own answer to `call`: a whole command line, or a tool's name for all of its calls."""

    call: str
    text: str = ""
    status: int = 0
    times: int | None = None
    hang: bool = False
    flood: bool = False


@dataclass(frozen=True)
class Server:
    """One server, with its faults. Mappings are keyed by physical id."""

    name: str
    number: int
    hardware: Hardware
    super_pod: int | None = None
    server_index: int = NO_SERVER_INDEX
    npu_network: str = "ipv4"
    host_ip: str = ""
    visible: list[int] | None = None
    delay: float = 0
    one_call_at_a_time: bool = False
    processes: Mapping[int, list[Mapping[str, Any]]] = field(default_factory=dict)
    vars: Mapping[str, Any] = field(default_factory=dict)
    dead_cards: list[int] = field(default_factory=list)
    health: Mapping[int, str] = field(default_factory=dict)
    addresses: Mapping[int, str | None] = field(default_factory=dict)
    sdids: Mapping[int, int] = field(default_factory=dict)
    links_down: list[int] = field(default_factory=list)
    gateway: str | None = None
    prefix: int | None = None
    fabric: str | Mapping[int, str] = "main"
    pod_fabric: str = "main"
    lossy: list[int] = field(default_factory=list)
    ports: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    readings: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    lacks: list[str] = field(default_factory=list)
    has_hccs: bool = True
    boots: int = 1
    root_info: bool = False
    files: Mapping[str, str | None] = field(default_factory=dict)
    missing_tools: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    unreachable: bool = False

    @property
    def chips(self) -> list[Chip]:
        """The chips that the tools show, in the order of their logic ids."""
        alive = [chip for chip in self.hardware.chips if chip.card_id not in self.dead_cards]
        return [chip for chip in alive if self.visible is None or chip.physical_id in self.visible]

    def address(self, chip: Chip) -> str | None:
        """The NPU's RoCE address, if it has one."""
        n = chip.physical_id + 1
        # A 910A has four subnets.
        rail = chip.physical_id % 4 if self.hardware.name == "910A" else 0
        usual = {
            "ipv4": f"10.{20 + 8 * rail + self.number // 256}.{self.number % 256}.{n}",
            "ipv6": f"fd20::{self.number:x}:{n:x}",
        }
        return self.addresses.get(chip.physical_id, usual.get(self.npu_network))

    def segment(self, chip: Chip) -> str:
        """NPUs of one segment are cabled together. The fabric "direct" joins those of the same id only."""
        fabric = self.fabric if isinstance(self.fabric, str) else self.fabric.get(chip.physical_id, "main")
        return f"cable{chip.physical_id}" if fabric == "direct" else fabric

    def reading(self, chip: Chip, name: str, healthy: Any) -> Any:
        return self.readings.get(chip.physical_id, {}).get(name, healthy)

    def sdid(self, chip: Chip) -> int:
        usual = self.server_index << 22 | chip.card_id << 18 | chip.chip_id << 16 | chip.physical_id
        return self.sdids.get(chip.physical_id, usual)

    def vnic_address(self, chip: Chip) -> str:
        second = 168 if self.super_pod is None else self.server_index
        return f"192.{second}.{2 + chip.chip_id}.{199 - chip.physical_id}"


@dataclass(frozen=True)
class Cluster:
    servers: list[Server]
    vars: Mapping[str, Any] = field(default_factory=dict)


def read_cluster(description: Any) -> Cluster:
    """The cluster that a loaded YAML description asks for."""
    if not isinstance(description, dict) or not isinstance(description.get("servers"), list):
        raise SimulatorError("The description needs a list under the key 'servers'.")
    servers: list[Server] = []
    in_pod: Counter[int] = Counter()
    for entry in description["servers"]:
        if not isinstance(entry, dict) or str(entry.get("hardware")) not in HARDWARE:
            raise SimulatorError(f"Each server needs 'hardware', one of: {', '.join(HARDWARE)}.")
        for _copy in range(entry.get("count", 1)):
            number = len(servers) + 1
            given = {"name": f"node{number}", "host_ip": f"10.0.{number // 200}.{10 + number % 200}", **entry}
            given.pop("count", None)
            if entry.get("super_pod") is not None:
                given.setdefault("server_index", in_pod[entry["super_pod"]])
                in_pod[entry["super_pod"]] += 1
            given["replies"] = [_make(Reply, reply) for reply in entry.get("replies", [])]
            servers.append(_make(Server, {**given, "number": number, "hardware": HARDWARE[str(entry["hardware"])]}))
    if len({server.name for server in servers}) < len(servers):
        raise SimulatorError("Two servers have the same name.")
    return _make(Cluster, {**description, "servers": servers})


def _make(kind: type[T], values: dict[str, Any]) -> T:
    """Build a dataclass, and name the key if one is unknown."""
    known = [one.name for one in fields(kind)]  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise SimulatorError(f"The key {key!r} is unknown. Use: {', '.join(known)}.")
    return kind(**values)
