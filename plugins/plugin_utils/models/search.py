"""Searches the splits of a model, in the order of preference, for the first that fits the NPUs' memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from .hardware import Hardware
from .memory import Footprint, Stage, busy_footprint, can_hold, hccl_buffer_mb, idle_footprint, request_limit
from .shape import Shape
from .splits import Split, splits
from .workload import Workload

MAX_SERVERS = 128
USUAL_FRACTION = 0.9
# What vllm-ascend's own guides go up to for a model that is a tight fit.
_HIGHEST_FRACTION = 0.95
# The same in SGLang's guide for DeepSeek on Ascend. Its fraction leaves out activations and graphs.
_HIGHEST_SGLANG_FRACTION = 0.81


@dataclass(frozen=True)
class Question:
    """A model, the way to serve it, and the kind of server to serve it on.

    `framework` is a key of FRAMEWORKS. `side` is prefill, decode, or empty.
    """

    shape: Shape
    workload: Workload
    hardware: Hardware
    framework: str = "vllm"
    side: str = ""

    @property
    def is_serving(self) -> bool:
        return self.framework in ("vllm", "sglang", "mindie")

    def changed(self, **workload: Any) -> Question:
        return replace(self, workload=replace(self.workload, **workload))

    @property
    def memory_fraction(self) -> float:
        """The user's, or else the most that the planner may take. An idle 310 uses more than 5% of what it shows."""
        if self.workload.memory_fraction:
            return self.workload.memory_fraction
        if self.framework == "sglang":
            return _HIGHEST_SGLANG_FRACTION
        return USUAL_FRACTION if self.hardware.is_310 else _HIGHEST_FRACTION

    @property
    def usable(self) -> int:
        """The bytes that one NPU may use."""
        return int(self.hardware.offered * self.memory_fraction)

    def splits(self, servers: int) -> Iterable[Split]:
        return splits(self.shape, self.workload, self.hardware, servers)

    def idle_footprint(self, split: Split) -> Footprint:
        return idle_footprint(self.shape, self.workload, split)

    def footprint(self, split: Split, idle: Footprint | None = None) -> Footprint:
        return busy_footprint(idle or self.idle_footprint(split), self.shape, self.workload, self.hardware, split)

    def fraction_for(self, needed: int) -> float:
        """The lowest fraction, in hundredths, that gives an NPU this many bytes."""
        return ceil(100 * (needed + 1) / self.hardware.offered) / 100


@dataclass(frozen=True)
class ModelPlan:
    question: Question
    servers: int
    split: Split
    stages: tuple[Stage, ...]

    @property
    def layers(self) -> list[int]:
        return [stage.layers for stage in self.stages]

    @property
    def context_length(self) -> int:
        return self.question.workload.context_length

    @property
    def request_limit(self) -> int:
        """For one replica."""
        return request_limit(self.question.workload, self.split)

    @property
    def hccl_buffer_mb(self) -> int:
        question = self.question
        return hccl_buffer_mb(question.shape, question.workload, question.hardware, self.split)


def first_fit(question: Question, server_counts: Iterable[int]) -> tuple[int, Split] | None:
    """The first of these numbers of servers on which the model fits, and its split there."""
    idle: dict[tuple[int, int, bool], Footprint] = {}
    for servers in server_counts:
        for split in question.splits(servers):
            key = (split.tp, split.ep, split.pp == 1)
            if key not in idle:
                idle[key] = question.idle_footprint(split)
            if can_hold(question.footprint(split, idle[key]), split.pp, question.usable):
                return servers, split
    return None
