"""What is partitioned, and over what."""

from __future__ import annotations

from dataclasses import dataclass

# A partition's nodes, in rising order, and its devices, as positions in the list of devices.
Share = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Source:
    """An input or a constant. It belongs to no partition, and joins each one that reads it."""

    name: str
    output_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Graph:
    """The computing nodes, numbered so that each follows its inputs. One column a property keeps the searches fast."""

    names: tuple[str, ...]
    is_embedding: tuple[bool, ...]
    inputs: tuple[tuple[int, ...], ...]
    users: tuple[tuple[int, ...], ...]
    source_inputs: tuple[tuple[int, ...], ...]
    output_bytes: tuple[int, ...]
    total_bytes: tuple[int, ...]
    memory_s: tuple[float, ...]
    compute_s: tuple[float, ...]
    overall_s: tuple[float, ...]
    sources: tuple[Source, ...]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Device:
    name: str
    logical_id: int
    memory: int


@dataclass(frozen=True)
class Problem:
    """`rate` is in bytes a second, between any two devices."""

    graph: Graph
    devices: tuple[Device, ...]
    rate: float
