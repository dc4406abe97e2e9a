"""Computes the memory that each NPU of a pipeline stage needs, and cuts the layers into stages."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from math import ceil

from .hardware import GIB
from .shape import FeedForward, Shape, Workload
from .splits import Split

# For activations and communication buffers. An allowance: nothing was measured.
OVERHEAD = GIB
FLOAT_BYTES = 2
# Four bits, and half a bit for the scales of each group of weights.
_FOUR_BIT_BYTES = 4.5 / 8


@dataclass(frozen=True)
class Stage:
    """A pipeline stage. `weights` and `kv_cache` are the bytes on each of its NPUs."""

    first_layer: int
    layers: int
    weights: int
    kv_cache: int

    @property
    def total(self) -> int:
        return self.weights + self.kv_cache + OVERHEAD


@dataclass(frozen=True)
class Footprint:
    """Gives one NPU's bytes for a stage with the layers from `first` up to, but not including, `end`.

    `before[n]` is the bytes of the weights of all layers before layer n.
    """

    before: tuple[int, ...]
    cache_per_token: int
    tokens: int = 0

    @property
    def depth(self) -> int:
        return len(self.before) - 1

    def serving(self, workload: Workload, split: Split) -> Footprint:
        tokens = requests_per_replica(workload, split) * workload.context_length
        return Footprint(self.before, self.cache_per_token, tokens)

    def stage(self, first: int, end: int) -> Stage:
        cache = (end - first) * self.cache_per_token * self.tokens
        return Stage(first, end - first, self.before[end] - self.before[first], cache)

    def total(self, first: int, end: int) -> int:
        return self.before[end] - self.before[first] + (end - first) * self.cache_per_token * self.tokens + OVERHEAD


def idle_footprint(shape: Shape, dtype: str, split: Split) -> Footprint:
    """The footprint with an empty KV cache."""
    kv_share = min(split.tp, shape.attention.kv_heads or 1)
    weights = [ceil(_layer_bytes(shape, layer, dtype, split, kv_share)) for layer in shape.layers]
    table = ceil(shape.embedding / split.tp) * FLOAT_BYTES
    weights[0] += table + (shape.vision or 0) * FLOAT_BYTES
    # On another stage, a tied head is a second copy.
    weights[-1] += shape.hidden * FLOAT_BYTES + (0 if shape.tied and split.pp == 1 else table)
    return Footprint(tuple(accumulate(weights, initial=0)), shape.attention.cached * FLOAT_BYTES // kv_share)


def footprint(shape: Shape, workload: Workload, split: Split) -> Footprint:
    return idle_footprint(shape, workload.dtype, split).serving(workload, split)


def requests_per_replica(workload: Workload, split: Split) -> int:
    return ceil(workload.concurrency / split.dp)


def can_hold(footprint: Footprint, pp: int, usable: int) -> bool:
    """Whether some cut into `pp` stages fits. It fills each stage in turn, which leaves the least for the last."""
    if footprint.total(0, footprint.depth) > pp * usable:
        return False
    first = 0
    for later_stages in range(pp - 1, 0, -1):
        end = first
        while end < footprint.depth - later_stages and footprint.total(first, end + 1) <= usable:
            end += 1
        if end == first:
            return False
        first = end
    return footprint.total(first, footprint.depth) <= usable


def least_memory(footprint: Footprint, pp: int) -> int:
    """The fullest NPU's bytes under the cut that keeps them lowest."""
    too_little = 0
    enough = footprint.total(0, footprint.depth)
    while enough - too_little > 1:
        middle = (too_little + enough) // 2
        if can_hold(footprint, pp, middle):
            enough = middle
        else:
            too_little = middle
    return enough


def balanced_stages(shape: Shape, footprint: Footprint, pp: int, usable: int) -> tuple[Stage, ...]:
    """Of the cuts that fit, the one whose slowest stage is fastest. Time is estimated by the weights a token uses."""
    depth = footprint.depth
    work = list(accumulate((shape.always_used(layer) + layer.active for layer in shape.layers), initial=0))
    work[-1] += shape.embedding
    # For each number of layers placed so far: the slowest stage, the sum of squared times, and the cuts.
    # The sum of squares breaks ties towards even stages.
    best: dict[int, tuple[int, int, tuple[int, ...]]] = {0: (0, 0, (0,))}
    for later_stages in reversed(range(pp)):
        reached: dict[int, tuple[int, int, tuple[int, ...]]] = {}
        for first, (slowest, squares, bounds) in sorted(best.items(), reverse=True):
            # The last stage takes all the layers that are left.
            earliest_end = first + 1 if later_stages else depth
            for end in range(earliest_end, depth - later_stages + 1):
                if footprint.total(first, end) > usable:
                    break
                time = work[end] - work[first]
                score = (max(slowest, time), squares + time**2)
                if end not in reached or score < reached[end][:2]:
                    reached[end] = (*score, (*bounds, end))
        best = reached
    bounds = best[depth][2]
    return tuple(map(footprint.stage, bounds, bounds[1:]))


def _layer_bytes(shape: Shape, layer: FeedForward, dtype: str, split: Split, kv_share: int) -> float:
    expert_bytes = {"w8a8": 1, "w4a8": _FOUR_BIT_BYTES}.get(dtype, FLOAT_BYTES)
    # In a MoE model, only the routed experts go down to four bits.
    linear_bytes = max(expert_bytes, 1) if shape.experts else expert_bytes
    attention = shape.attention
    linear = (attention.by_head + layer.dense) / split.tp + attention.by_kv_head / kv_share + attention.unsplit
    routed = layer.routed / max(split.ep, split.tp)
    return linear * linear_bytes + routed * expert_bytes + (attention.small + layer.small) * FLOAT_BYTES
