"""The ways to spread a model over a number of servers, by rule alone and without regard to memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .hardware import Hardware
from .shape import Shape, Workload


@dataclass(frozen=True)
class Split:
    """`ep` is 1 for a dense model, and for one whose experts TP cuts as it does any other weight."""

    tp: int
    pp: int
    dp: int
    ep: int


def splits(shape: Shape, workload: Workload, hardware: Hardware, servers: int) -> Iterator[Split]:
    """In the order of preference: the fewest stages, then the widest TP. DP takes the NPUs that are left."""
    world = servers * hardware.npus
    widths = [tp for tp in tp_sizes(shape, hardware) if workload.tp in (None, tp)]
    deepest = 1 if shape.experts else min(len(shape.layers), world)
    for pp in [workload.pp] if workload.pp else range(1, deepest + 1):
        for tp in widths if world % pp == 0 else ():
            dp, idle = divmod(world, tp * pp)
            # A replica lies within one server, or is made of whole ones.
            if idle or (hardware.npus % (tp * pp) and tp * pp % hardware.npus):
                continue
            if not shape.experts:
                yield Split(tp, pp, dp, 1)
            elif servers > 1 and pp > 1 and dp > 1:
                continue
            elif shape.experts % (tp * dp) == 0:
                yield Split(tp, pp, dp, tp * dp)
            elif dp == 1 and shape.expert_width % tp == 0:
                yield Split(tp, pp, dp, 1)


def tp_sizes(shape: Shape, hardware: Hardware) -> list[int]:
    """Key-value heads are shared out, or each is copied onto equally many NPUs."""
    kv_heads = shape.attention.kv_heads or 1
    return [
        tp
        for tp in range(hardware.fabric, 0, -1)
        if all(count % tp == 0 for count in (hardware.fabric, shape.attention.heads, *shape.widths))
        and (kv_heads % tp == 0 or tp % kv_heads == 0)
    ]


def why_no_split(shape: Shape, workload: Workload, hardware: Hardware, servers: int) -> str:
    world, allowed = servers * hardware.npus, tp_sizes(shape, hardware)
    if workload.tp and workload.tp not in allowed:
        return (
            f"tp={workload.tp} must suit the {shape.attention.heads} attention heads, the key-value heads, the layers' "
            f"width and the {hardware.fabric} NPUs that share fast links. These do: {', '.join(map(str, allowed))}."
        )
    if shape.experts and (workload.pp or 1) == 1:
        return f"Its {shape.experts} experts do not divide evenly over {world} NPUs."
    rule = " Across servers, a MoE model takes PP or DP but not both." if shape.experts else ""
    return f"{world} NPUs do not divide into replicas of {workload.pp} stages.{rule}"
