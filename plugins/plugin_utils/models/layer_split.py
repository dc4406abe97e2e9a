"""Cuts the layers into pipeline stages."""

from __future__ import annotations

from itertools import accumulate

from .memory import Footprint, Stage
from .shape import Shape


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
