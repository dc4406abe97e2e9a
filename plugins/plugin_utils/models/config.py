"""Reads a Hugging Face config.json into a model's shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.model_config_file import MAX_MB
from ..findings import short_repr
from ..options import read_json, read_with_schema
from .families import ALIASES, FAMILIES, Config, vision_blocks
from .shape import Shape


def read_shape(document: Any) -> Shape:
    """`document` is the config as a mapping, or the file's text or bytes."""
    outer = read_with_schema(read_json(document, "The config", MAX_MB), "model", "config", "The config")
    # A multimodal model nests its language model's config.
    inner = read_with_schema(outer.get("text_config") or outer, "model", "config", "The config's text_config")
    model_type = _model_type(inner.get("model_type", outer.get("model_type")))
    family = FAMILIES[model_type]
    config = Config({**family.defaults, **inner})
    body = family.body(config)
    hidden = config.size("hidden_size")
    merged = Config({**inner, **outer})
    dense_widths = {layer.dense // (3 * hidden) for layer in body.layers}
    has_experts = any(layer.routed for layer in body.layers)
    saved_dtype = merged.values.get(merged.first_of("dtype", "torch_dtype"))
    quantisation = merged.values.get(merged.first_of("quantization_config", "quantize"))
    return Shape(
        model_type=model_type,
        hidden=hidden,
        embedding=config.size("vocab_size") * hidden,
        tied=merged.flag("tie_word_embeddings"),
        attention=body.attention,
        layers=body.layers,
        widths=tuple(sorted(dense_widths - {0})),
        experts=body.experts if has_experts else 0,
        expert_width=body.expert_width,
        vision=_vision_parameters(outer.get("vision_config")),
        max_positions=config.optional("max_position_embeddings"),
        dtype="fp16" if saved_dtype == "float16" else "bf16",
        quantised=quantisation is not None,
    )


def _model_type(value: Any) -> str:
    if value is None:
        raise AscendError("The config has no model_type. Give the config.json from the directory of the weights.")
    name = value.strip().lower() if isinstance(value, str) else ""
    name = ALIASES.get(name, name)
    if name not in FAMILIES:
        known = ", ".join(FAMILIES)
        raise AscendError(
            f"The architecture {short_repr(value)} is unknown, so its size is too. These are known: {known}."
        )
    return name


def _vision_parameters(values: Any) -> int | None:
    """0 without a vision tower, and None for one whose config does not give its size."""
    if not values:
        return 0
    if not isinstance(values, Mapping):
        return None
    try:
        return vision_blocks(Config(values))
    except AscendError:
        return None
