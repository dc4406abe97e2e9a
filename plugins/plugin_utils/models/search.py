"""Searches the splits of a model, in the order of preference, for the first that fits the NPUs' memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .hardware import Hardware
from .memory import Footprint, Stage, balanced_stages, can_hold, footprint, idle_footprint
from .shape import Shape, Workload
from .splits import Split, splits

MAX_SERVERS = 128


@dataclass(frozen=True)
class Question:
    """A model, the way to serve it, and the kind of server to serve it on."""

    shape: Shape
    workload: Workload
    hardware: Hardware

    @property
    def usable(self) -> int:
        """The bytes that one NPU may use."""
        return int(self.hardware.memory * self.workload.memory_fraction)

    def splits(self, servers: int) -> Iterable[Split]:
        return splits(self.shape, self.workload, self.hardware, servers)


@dataclass(frozen=True)
class ModelPlan:
    question: Question
    servers: int
    split: Split
    stages: tuple[Stage, ...]

    @property
    def layers(self) -> list[int]:
        return [stage.layers for stage in self.stages]


def first_fit(question: Question, server_counts: Iterable[int]) -> tuple[int, Split] | None:
    """The first of these numbers of servers on which the model fits, and its split there."""
    idle: dict[tuple[int, int, bool], Footprint] = {}
    for servers in server_counts:
        for split in question.splits(servers):
            key = (split.tp, split.ep, split.pp == 1)
            if key not in idle:
                idle[key] = idle_footprint(question.shape, question.workload.dtype, split)
            if can_hold(idle[key].serving(question.workload, split), split.pp, question.usable):
                return servers, split
    return None


def find_plan(question: Question, server_counts: Iterable[int]) -> ModelPlan | None:
    """The first fit, with its layers cut into balanced stages."""
    found = first_fit(question, server_counts)
    if found is None:
        return None
    servers, split = found
    memory = footprint(question.shape, question.workload, split)
    return ModelPlan(question, servers, split, balanced_stages(question.shape, memory, split.pp, question.usable))
