"""The known architectures. A new one is a function and a row of FAMILIES."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.errors import AscendError
from ..options import read_boolean, read_integer, read_list
from .shape import Attention, FeedForward

MAX_LAYERS = 256


@dataclass(frozen=True)
class Body:
    attention: Attention
    layers: tuple[FeedForward, ...]
    experts: int = 0
    expert_width: int = 0


@dataclass(frozen=True)
class Family:
    """`defaults` are those of transformers, for the keys that a saved config may lack."""

    body: Callable[[Config], Body]
    defaults: Mapping[str, int]


def _depth(config: Config) -> int:
    return config.size("num_hidden_layers", most=MAX_LAYERS)


def _dense(config: Config, attention: Attention, bias: bool = False) -> Body:
    return Body(attention, (gated_mlp(config, config.size("intermediate_size"), bias),) * _depth(config))


def _llama(config: Config) -> Body:
    return _dense(config, grouped_attention(config, all_bias=config.flag("attention_bias")), config.flag("mlp_bias"))


def _mistral(config: Config) -> Body:
    return _dense(config, grouped_attention(config))


def _mixtral(config: Config) -> Body:
    experts, width = config.size(config.first_of("num_local_experts", "num_experts")), config.size("intermediate_size")
    return Body(grouped_attention(config), (mixture(config, experts, width),) * _depth(config), experts, width)


def _qwen2(config: Config) -> Body:
    return _dense(config, grouped_attention(config, qkv_bias=True))


def _qwen3(config: Config) -> Body:
    return _dense(config, grouped_attention(config, all_bias=config.flag("attention_bias"), norms=True))


def _qwen3_moe(config: Config) -> Body:
    dense, step = _qwen3(config), config.size("decoder_sparse_step", 1)
    experts = config.size(config.first_of("num_experts", "num_local_experts"))
    width = config.size("moe_intermediate_size")
    label = "The config's mlp_only_layers"
    exempt = {read_integer(n, label) for n in read_list(config.values.get("mlp_only_layers") or [], label, MAX_LAYERS)}
    sparse = mixture(config, experts, width)
    layers = tuple(layer if n in exempt or (n + 1) % step else sparse for n, layer in enumerate(dense.layers))
    return Body(dense.attention, layers, experts, width)


def _deepseek(config: Config, bias: bool = False) -> Body:
    if config.size("moe_layer_freq", 1) != 1:
        raise AscendError("The config's moe_layer_freq is not 1. Only DeepSeek's own pattern of layers is known.")
    dense, first = _dense(config, latent_attention(config), bias), config.size("first_k_dense_replace", 0, least=0)
    experts, width = config.size("n_routed_experts"), config.size("moe_intermediate_size")
    sparse = mixture(
        config, experts, width, gated_mlp(config, width * config.size("n_shared_experts", 0, least=0), bias)
    )
    return Body(
        dense.attention, tuple(one if n < first else sparse for n, one in enumerate(dense.layers)), experts, width
    )


def _deepseek_v2(config: Config) -> Body:
    return _deepseek(config, config.flag("mlp_bias"))


_MLA = {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
FAMILIES = {
    "llama": Family(_llama, {}),
    "mistral": Family(_mistral, {"num_key_value_heads": 8}),
    "mixtral": Family(_mixtral, {"num_key_value_heads": 8, "num_experts_per_tok": 2}),
    "qwen2": Family(_qwen2, {"num_key_value_heads": 32}),
    "qwen3": Family(_qwen3, {"num_key_value_heads": 32, "head_dim": 128}),
    "qwen3_moe": Family(_qwen3_moe, {"num_key_value_heads": 4, "num_experts_per_tok": 8}),
    "deepseek_v2": Family(_deepseek_v2, {**_MLA, "n_shared_experts": 2}),
    "deepseek_v3": Family(
        _deepseek, {**_MLA, "n_shared_experts": 1, "first_k_dense_replace": 3, "num_experts_per_tok": 8}
    ),
}
# The language models inside Qwen's vision models, under their own names.
ALIASES = {
    f"{name}{suffix}": family
    for name, family in {
        "qwen2_vl": "qwen2",
        "qwen2_5_vl": "qwen2",
        "qwen3_vl": "qwen3",
        "qwen3_vl_moe": "qwen3_moe",
    }.items()
    for suffix in ("", "_text")
}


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


_LARGEST = 10**8


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]

    def size(self, key: str, default: int | None = None, least: int = 1, most: int = _LARGEST) -> int:
        value = self.values.get(key)
        return read_integer(default if value is None else value, f"The config's {key}", least, most)

    def optional(self, key: str) -> int | None:
        return None if self.values.get(key) is None else self.size(key)

    def flag(self, key: str) -> bool:
        return read_boolean(self.values.get(key) or False, f"The config's {key}")

    def first_of(self, *keys: str) -> str:
        """Releases of transformers save some values under different keys."""
        return next((key for key in keys if self.values.get(key) is not None), keys[0])
