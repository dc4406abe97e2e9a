"""A language model's parameters, grouped by how they are shared out and stored, and how it is to be served."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..options import is_unset, read_choice, read_integer, read_mapping, read_number


@dataclass(frozen=True)
class Attention:
    """One layer's. `cached` is the KV cache's values a token. Under MLA, `kv_heads` is None: all heads share them."""

    heads: int
    kv_heads: int | None
    by_head: int
    by_kv_head: int
    unsplit: int
    small: int
    cached: int


@dataclass(frozen=True)
class FeedForward:
    """One layer's. `dense` serves every token, and `active` is the part of `routed` that serves any one."""

    dense: int
    routed: int = 0
    active: int = 0
    small: int = 0


@dataclass(frozen=True)
class Shape:
    """`small` counts norms, biases and routers, which stay whole and unquantised. TP must divide `widths`."""

    model_type: str
    hidden: int
    embedding: int
    tied: bool
    attention: Attention
    layers: tuple[FeedForward, ...]
    widths: tuple[int, ...]
    experts: int
    expert_width: int
    vision: int | None
    max_positions: int | None
    dtype: str
    quantised: bool

    @property
    def parameters(self) -> int:
        layers = sum(self.always_used(layer) + layer.routed for layer in self.layers)
        return self.embedding * (1 if self.tied else 2) + self.hidden + layers

    def always_used(self, layer: FeedForward) -> int:
        attention = self.attention
        return (
            attention.by_head + attention.by_kv_head + attention.unsplit + attention.small + layer.dense + layer.small
        )


DTYPES = ("bf16", "fp16", "w8a8", "w4a8")
OPTIONS = ("dtype", "context_length", "concurrency", "memory_fraction", "tp", "pp")

_SPELLINGS = {"bfloat16": "bf16", "float16": "fp16"}


@dataclass(frozen=True)
class Workload:
    """`concurrency` counts the requests of all replicas together. `tp` and `pp` are None unless the user fixed them."""

    dtype: str
    context_length: int
    concurrency: int
    memory_fraction: float
    tp: int | None
    pp: int | None


def read_workload(shape: Shape, options: Mapping[str, Any]) -> Workload:
    passed = {key: value for key, value in read_mapping(options, "model", OPTIONS).items() if not is_unset(value)}
    context_length = passed.get("context_length", min(shape.max_positions or 4096, 4096))
    return Workload(
        dtype=read_dtype(shape, passed.get("dtype")),
        context_length=read_integer(context_length, "context_length", 1, 10**8),
        concurrency=read_integer(passed.get("concurrency", 8), "concurrency", 1, 10**6),
        memory_fraction=read_number(passed.get("memory_fraction", 0.9), "memory_fraction", 0.01, 1),
        tp=read_integer(passed["tp"], "tp", 1, 1024) if "tp" in passed else None,
        pp=read_integer(passed["pp"], "pp", 1, len(shape.layers)) if "pp" in passed else None,
    )


def read_dtype(shape: Shape, value: Any) -> str:
    if is_unset(value):
        return shape.dtype
    return read_choice(
        _SPELLINGS.get(value.strip().lower(), value) if isinstance(value, str) else value, "dtype", DTYPES
    )
