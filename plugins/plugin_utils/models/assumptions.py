"""What an answer rests on, in words."""

from __future__ import annotations

from collections.abc import Iterator

from ..findings import counted
from .hardware import GIB
from .memory import OVERHEAD
from .search import Question


def assumptions(question: Question) -> Iterator[str]:
    shape, workload = question.shape, question.workload
    yield "Inference only: training also needs memory for gradients and the optimiser."
    yield (
        f"Each NPU may use {workload.memory_fraction:g} of its total memory, {question.usable / GIB:.2f} GiB. "
        f"Of that, {OVERHEAD / GIB:g} GiB is set aside for activations and buffers."
    )
    yield (
        f"The 16-bit KV cache holds {counted(workload.concurrency, 'request')} of {workload.context_length} tokens, "
        "shared out among the replicas."
    )
    if shape.attention.kv_heads is None:
        yield "Each NPU of a TP group holds the whole MLA cache. No MTP layer is loaded."
    if workload.dtype == "w8a8":
        yield "Linear layers take 8 bits a weight; embeddings, norms and routers take 16."
    elif workload.dtype == "w4a8":
        narrow = "Routed experts take 4.5 bits a weight, other linear layers 8" if shape.experts else None
        yield f"{narrow or 'Linear layers take 4.5 bits a weight'}; embeddings, norms and routers take 16."
    elif shape.quantised:
        yield f"The config describes quantised weights, but the plan is for {workload.dtype}. Set dtype to match."
    if shape.vision is None:
        yield "The vision tower is not counted: its config does not give its size."
    elif shape.vision:
        yield f"The vision tower is taken as {shape.vision:,} 16-bit parameters, whole on each NPU of the first stage."
    if shape.max_positions and workload.context_length > shape.max_positions:
        yield f"The model is extended past its max_position_embeddings of {shape.max_positions}."
