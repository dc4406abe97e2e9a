"""What each NPU of a pipeline stage holds, and how the layers are cut into stages."""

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
    """Bytes on each of its NPUs."""

    first_layer: int
    layers: int
    weights: int
    kv_cache: int

    @property
    def total(self) -> int:
        return self.weights + self.kv_cache + OVERHEAD


@dataclass(frozen=True)
class Footprint:
    """Prices any run of layers as a stage. `before` holds the bytes of weights ahead of each layer."""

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


def _layer_bytes(shape: Shape, layer: FeedForward, dtype: str, split: Split, kv_share: int) -> float:
    expert_bytes = {"w8a8": 1, "w4a8": _FOUR_BIT_BYTES}.get(dtype, FLOAT_BYTES)
    # In a MoE model, only the routed experts go down to four bits.
    linear_bytes = max(expert_bytes, 1) if shape.experts else expert_bytes
    attention = shape.attention
    linear = (attention.by_head + layer.dense) / split.tp + attention.by_kv_head / kv_share + attention.unsplit
    routed = layer.routed / max(split.ep, split.tp)
    return linear * linear_bytes + routed * expert_bytes + (attention.small + layer.small) * FLOAT_BYTES


def can_hold(footprint: Footprint, pp: int, usable: int) -> bool:
    """Filling each stage in turn leaves the least for the last."""
    if footprint.total(0, footprint.depth) > pp * usable:
        return False
    first = 0
    for later in range(pp - 1, 0, -1):
        end = first
        while end < footprint.depth - later and footprint.total(first, end + 1) <= usable:
            end += 1
        if end == first:
            return False
        first = end
    return footprint.total(first, footprint.depth) <= usable


def least_memory(footprint: Footprint, pp: int) -> int:
    """The fullest NPU's bytes under the cut that keeps them lowest."""
    too_little, enough = 0, footprint.total(0, footprint.depth)
    while enough - too_little > 1:
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if can_hold(footprint, pp, middle) else (middle, enough)
    return enough


def balanced_stages(shape: Shape, footprint: Footprint, pp: int, usable: int) -> tuple[Stage, ...]:
    """Of the cuts that fit, the one with the fastest slowest stage. Time goes by the weights that a token passes."""
    depth = footprint.depth
    work = list(accumulate((shape.always_used(layer) + layer.active for layer in shape.layers), initial=0))
    work[-1] += shape.embedding
    # The sum of squares breaks ties towards even stages.
    best: dict[int, tuple[int, int, tuple[int, ...]]] = {0: (0, 0, (0,))}
    for later in reversed(range(pp)):
        reached: dict[int, tuple[int, int, tuple[int, ...]]] = {}
        for first, (slowest, squares, bounds) in sorted(best.items(), reverse=True):
            for end in range(first + 1 if later else depth, depth - later + 1):
                if footprint.total(first, end) > usable:
                    break
                time = work[end] - work[first]
                score = (max(slowest, time), squares + time**2)
                if end not in reached or score < reached[end][:2]:
                    reached[end] = (*score, (*bounds, end))
        best = reached
    bounds = best[depth][2]
    return tuple(map(footprint.stage, bounds, bounds[1:]))
