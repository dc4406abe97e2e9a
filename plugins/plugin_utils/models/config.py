"""Reads a Hugging Face config.json into a model's shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.model_config_file import MAX_MB
from ..findings import short_repr
from ..options import read_json, read_mapping
from .families import ALIASES, FAMILIES, Config, vision_blocks
from .shape import Shape


def read_shape(document: Any) -> Shape:
    """Takes a mapping, or the file's text or bytes."""
    outer = read_mapping(read_json(document, "The config", MAX_MB), "The config")
    inner = read_mapping(outer.get("text_config") or outer, "The config's text_config")
    model_type = _model_type(inner.get("model_type", outer.get("model_type")))
    family = FAMILIES[model_type]
    config = Config({**family.defaults, **inner})
    body, hidden = family.body(config), config.size("hidden_size")
    both = Config({**inner, **outer})
    return Shape(
        model_type=model_type,
        hidden=hidden,
        embedding=config.size("vocab_size") * hidden,
        tied=both.flag("tie_word_embeddings"),
        attention=body.attention,
        layers=body.layers,
        widths=tuple(sorted({layer.dense // (3 * hidden) for layer in body.layers} - {0})),
        experts=body.experts if any(layer.routed for layer in body.layers) else 0,
        expert_width=body.expert_width,
        vision=_vision(outer.get("vision_config")),
        max_positions=config.optional("max_position_embeddings"),
        dtype="fp16" if both.values.get(both.first_of("dtype", "torch_dtype")) == "float16" else "bf16",
        quantised=both.values.get(both.first_of("quantization_config", "quantize")) is not None,
    )


def _model_type(value: Any) -> str:
    if value is None:
        raise AscendError("The config has no model_type. Give the config.json that lies beside the model's weights.")
    name = value.strip().lower() if isinstance(value, str) else ""
    if ALIASES.get(name, name) not in FAMILIES:
        known = ", ".join(FAMILIES)
        raise AscendError(
            f"The architecture {short_repr(value)} is unknown, so its size is too. These are known: {known}."
        )
    return ALIASES.get(name, name)


def _vision(values: Any) -> int | None:
    """0 without a vision tower, and None for one that cannot be sized."""
    if not values:
        return 0
    try:
        return vision_blocks(Config(values)) if isinstance(values, Mapping) else None
    except AscendError:
        return None
