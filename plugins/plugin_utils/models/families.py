"""Counts the parameters of each known architecture. To add one, write a function and a row of FAMILIES."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.errors import AscendError
from ..options import read_with_schema
from .shape import Attention, FeedForward

# The language models inside Qwen's vision models have names of their own.
ALIASES = {
    "qwen2_vl": "qwen2",
    "qwen2_vl_text": "qwen2",
    "qwen2_5_vl": "qwen2",
    "qwen2_5_vl_text": "qwen2",
    "qwen3_vl": "qwen3",
    "qwen3_vl_text": "qwen3",
    "qwen3_vl_moe": "qwen3_moe",
    "qwen3_vl_moe_text": "qwen3_moe",
}
_MLA = {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}


@dataclass(frozen=True)
class Config:
    """A config.json. Each value is validated when it is read, so a key that the family does not use cannot fail."""

    values: Mapping[str, Any]

    def read(self, key: str, definition: str, default: Any = None) -> Any:
        """`definition` is one of schemas/model.json."""
        value = self.values.get(key)
        return read_with_schema(default if value is None else value, "model", definition, f"The config's {key}")

    def size(self, key: str, default: int | None = None) -> int:
        return int(self.read(key, "size", default))

    def optional(self, key: str) -> int | None:
        return None if self.values.get(key) is None else self.size(key)

    def flag(self, key: str) -> bool:
        return bool(self.values.get(key) and self.read(key, "flag"))

    def first_of(self, *keys: str) -> str:
        """The first of these keys that is set. Releases of transformers save some values under different keys."""
        for key in keys:
            if self.values.get(key) is not None:
                return key
        return keys[0]


@dataclass(frozen=True)
class Body:
    """A model's layers, without its embeddings. All layers have the same attention."""

    attention: Attention
    layers: tuple[FeedForward, ...]
    experts: int = 0
    expert_width: int = 0


@dataclass(frozen=True)
class Family:
    """`defaults` are those of transformers, for the keys that a saved config may lack."""

    body: Callable[[Config], Body]
    defaults: Mapping[str, int]


def vision_blocks(config: Config) -> int:
    """Estimate a vision tower's parameters from its transformer blocks. Towers differ in their other parts."""
    depth = config.size(config.first_of("depth", "num_hidden_layers"))
    hidden = config.size(config.first_of("embed_dim", "hidden_size"))
    return depth * (4 * hidden**2 + 2 * hidden * config.size("intermediate_size", 4 * hidden))


def _llama(config: Config) -> Body:
    return _dense(config, _grouped_attention(config, all_bias=config.flag("attention_bias")), config.flag("mlp_bias"))


def _mistral(config: Config) -> Body:
    return _dense(config, _grouped_attention(config))


def _mixtral(config: Config) -> Body:
    experts = config.size(config.first_of("num_local_experts", "num_experts"))
    width = config.size("intermediate_size")
    return Body(_grouped_attention(config), (_mixture(config, experts, width),) * _depth(config), experts, width)


def _qwen2(config: Config) -> Body:
    return _dense(config, _grouped_attention(config, qkv_bias=True))


def _qwen3(config: Config) -> Body:
    return _dense(config, _grouped_attention(config, all_bias=config.flag("attention_bias"), norms=True))


def _qwen3_moe(config: Config) -> Body:
    dense = _qwen3(config)
    step = config.size("decoder_sparse_step", 1)
    experts = config.size(config.first_of("num_experts", "num_local_experts"))
    width = config.size("moe_intermediate_size")
    dense_only = config.read("mlp_only_layers", "layer_numbers") if config.values.get("mlp_only_layers") else []
    sparse = _mixture(config, experts, width)
    layers = list(dense.layers)
    for number in range(step - 1, len(layers), step):
        if number not in dense_only:
            layers[number] = sparse
    return Body(dense.attention, tuple(layers), experts, width)


def _deepseek(config: Config, bias: bool = False) -> Body:
    if config.size("moe_layer_freq", 1) != 1:
        raise AscendError("The config's moe_layer_freq is not 1. Only DeepSeek's own pattern of layers is known.")
    dense = _dense(config, _latent_attention(config), bias)
    dense_layers = dense.layers[: config.read("first_k_dense_replace", "count", 0)]
    experts = config.size("n_routed_experts")
    width = config.size("moe_intermediate_size")
    shared = _gated_mlp(config, width * config.read("n_shared_experts", "count", 0), bias)
    sparse_layers = (_mixture(config, experts, width, shared),) * (len(dense.layers) - len(dense_layers))
    return Body(dense.attention, dense_layers + sparse_layers, experts, width)


def _deepseek_v2(config: Config) -> Body:
    return _deepseek(config, config.flag("mlp_bias"))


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


def _depth(config: Config) -> int:
    return int(config.read("num_hidden_layers", "depth"))


def _dense(config: Config, attention: Attention, bias: bool = False) -> Body:
    return Body(attention, (_gated_mlp(config, config.size("intermediate_size"), bias),) * _depth(config))


def _grouped_attention(
    config: Config, *, qkv_bias: bool = False, all_bias: bool = False, norms: bool = False
) -> Attention:
    """Attention in which a group of heads shares one key-value head (GQA)."""
    hidden = config.size("hidden_size")
    heads = config.size("num_attention_heads")
    kv_heads = config.size("num_key_value_heads", heads)
    width = config.size("head_dim", hidden // heads)
    if heads % kv_heads:
        raise AscendError(f"The config's {kv_heads} key-value heads do not divide its {heads} heads. Check the file.")
    small = 2 * hidden
    if qkv_bias or all_bias:
        small += (heads + 2 * kv_heads) * width
    if all_bias:
        small += hidden
    if norms:
        small += 2 * width
    return Attention(
        heads=heads,
        kv_heads=kv_heads,
        by_head=2 * hidden * heads * width,
        by_kv_head=2 * hidden * kv_heads * width,
        unsplit=0,
        small=small,
        cached=2 * kv_heads * width,
    )


def _latent_attention(config: Config) -> Attention:
    """DeepSeek's multi-head latent attention (MLA), which caches one compressed vector for all heads."""
    hidden = config.size("hidden_size")
    heads = config.size("num_attention_heads")
    q_rank = config.optional("q_lora_rank") or 0
    kv_rank = config.size("kv_lora_rank")
    plain = config.size("qk_nope_head_dim")
    rotary = config.size("qk_rope_head_dim")
    value = config.size("v_head_dim")
    biases = q_rank + kv_rank + rotary + hidden if config.flag("attention_bias") else 0
    return Attention(
        heads=heads,
        kv_heads=None,
        by_head=heads * ((q_rank or hidden) * (plain + rotary) + kv_rank * (plain + value) + value * hidden),
        by_kv_head=0,
        unsplit=hidden * (q_rank + kv_rank + rotary),
        small=2 * hidden + q_rank + kv_rank + biases,
        cached=kv_rank + rotary,
    )


def _gated_mlp(config: Config, width: int, bias: bool = False) -> FeedForward:
    hidden = config.size("hidden_size")
    return FeedForward(dense=3 * hidden * width, small=2 * width + hidden if bias else 0)


def _mixture(config: Config, experts: int, width: int, shared: FeedForward | None = None) -> FeedForward:
    """A layer with routed experts (MoE). `shared` is the part that serves every token."""
    hidden = config.size("hidden_size")
    chosen = config.size("num_experts_per_tok")
    if chosen > experts:
        raise AscendError(
            f"The config's num_experts_per_tok is {chosen}, but it has {experts} experts. Check the file."
        )
    base = shared or FeedForward(0)
    each = 3 * hidden * width
    return replace(base, routed=experts * each, active=chosen * each, small=base.small + experts * hidden)
