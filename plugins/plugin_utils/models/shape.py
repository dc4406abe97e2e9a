"""A language model's parameters, grouped by how they are shared out and stored."""

from __future__ import annotations

from dataclasses import dataclass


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
