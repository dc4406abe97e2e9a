"""Counts the parameters of the blocks that the known architectures are made of."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils.errors import AscendError
from .config_values import Config
from .shape import Attention, FeedForward


def grouped_attention(
    config: Config, *, qkv_bias: bool = False, all_bias: bool = False, norms: bool = False
) -> Attention:
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    kv_heads, width = config.size("num_key_value_heads", heads), config.size("head_dim", hidden // heads)
    if heads % kv_heads:
        raise AscendError(f"The config's {kv_heads} key-value heads do not divide its {heads} heads. Check the file.")
    biases = (heads + 2 * kv_heads) * width * (qkv_bias or all_bias) + hidden * all_bias
    return Attention(
        heads=heads,
        kv_heads=kv_heads,
        by_head=2 * hidden * heads * width,
        by_kv_head=2 * hidden * kv_heads * width,
        unsplit=0,
        small=2 * hidden + biases + 2 * width * norms,
        cached=2 * kv_heads * width,
    )


def latent_attention(config: Config) -> Attention:
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    q_rank, kv_rank = config.optional("q_lora_rank") or 0, config.size("kv_lora_rank")
    plain, rotary, value = map(config.size, ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
    biases = (q_rank + kv_rank + rotary + hidden) * config.flag("attention_bias")
    return Attention(
        heads=heads,
        kv_heads=None,
        by_head=heads * ((q_rank or hidden) * (plain + rotary) + kv_rank * (plain + value) + value * hidden),
        by_kv_head=0,
        unsplit=hidden * (q_rank + kv_rank + rotary),
        small=2 * hidden + q_rank + kv_rank + biases,
        cached=kv_rank + rotary,
    )


def gated_mlp(config: Config, width: int, bias: bool = False) -> FeedForward:
    hidden = config.size("hidden_size")
    return FeedForward(dense=3 * hidden * width, small=(2 * width + hidden) * bias)


def mixture(config: Config, experts: int, width: int, shared: FeedForward | None = None) -> FeedForward:
    hidden, chosen = config.size("hidden_size"), config.size("num_experts_per_tok", most=experts)
    base = shared or FeedForward(0)
    each = 3 * hidden * width
    return replace(base, routed=experts * each, active=chosen * each, small=base.small + experts * hidden)


def vision_blocks(config: Config) -> int:
    """An estimate: the tower's transformer blocks, without the parts in which towers differ."""
    depth = config.size(config.first_of("depth", "num_hidden_layers"))
    hidden = config.size(config.first_of("embed_dim", "hidden_size"))
    return depth * (4 * hidden**2 + 2 * hidden * config.size("intermediate_size", 4 * hidden))
