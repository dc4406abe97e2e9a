"""Writes model directories whose weights are holes, but for the sampled blocks, so that any size takes little disk.

tests/peers/test_transformers.py holds the reader to files that the safetensors library wrote.
"""

from __future__ import annotations

import json
from math import prod
from pathlib import Path
from typing import Any

from plugins.module_utils.file_samples import block_offsets

Tensors = dict[str, tuple[str, list[int]]]

BYTES = {"F32": 4, "I32": 4, "BF16": 2, "F16": 2, "I8": 1, "U8": 1, "F8_E4M3": 1}
# An architecture that is in no list. With `tensors`, a layer has 40 Mi weights in matrices.
NOVEL = {
    "model_type": "novel",
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
}
LAYER = 2 * 2048 * 2048 + 2 * 256 * 2048 + 2 * 7936 * 2048
TABLE = 1000 * 2048


def tensors(dtype: str = "BF16", layers: int = 4, experts: int = 0) -> Tensors:
    """By name, each tensor's dtype and shape. Only the layers' matrices have `dtype`."""
    found = {"model.embed_tokens.weight": ("BF16", [1000, 2048])}
    matrices = {"self_attn.q_proj": 2048, "self_attn.k_proj": 256, "self_attn.v_proj": 256, "self_attn.o_proj": 2048}
    matrices.update({"mlp.up_proj": 7936, "mlp.down_proj": 7936})
    matrices.update({f"mlp.experts.{number}.up_proj": 512 for number in range(experts)})
    for layer in range(layers):
        found[f"model.layers.{layer}.input_layernorm.weight"] = ("BF16", [2048])
        for name, rows in matrices.items():
            found[f"model.layers.{layer}.{name}.weight"] = (dtype, [rows, 2048])
    return {**found, "lm_head.weight": ("BF16", [1000, 2048])}


def header_of(described: Tensors) -> tuple[bytes, int]:
    """The bytes before the weights, and the size of the weights."""
    entries: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    position = 0
    for name, (dtype, shape) in described.items():
        end = position + BYTES[dtype] * prod(shape)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [position, end]}
        position = end
    text = json.dumps(entries).encode()
    return len(text).to_bytes(8, "little") + text, position


def write_shard(path: Path, described: Tensors) -> None:
    header, size = header_of(described)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)
        for offset in block_offsets(len(header), len(header) + size) if size else ():
            file.seek(offset)
            file.write(b"\1")


def write_model(
    directory: Path,
    config: dict[str, Any] = NOVEL,
    described: Tensors | None = None,
    shards: int = 3,
    index: str | None = "model.safetensors.index.json",
) -> list[Path]:
    """Returns the shards' paths."""
    described = described or tensors()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    paths = [directory / f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    weight_map = {}
    for number, path in enumerate(paths):
        names = list(described)[number::shards]
        write_shard(path, {name: described[name] for name in names})
        weight_map.update(dict.fromkeys(names, path.name))
    if index:
        (directory / index).write_text(json.dumps({"weight_map": weight_map}))
    return paths
