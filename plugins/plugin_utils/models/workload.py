"""How a model is to be served."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..jobs.settings import is_unset
from ..partitioning import given
from .shape import Shape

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
    passed = {key: value for key, value in given.mapping(options, "model", OPTIONS).items() if not is_unset(value)}
    context_length = passed.get("context_length", min(shape.max_positions or 4096, 4096))
    return Workload(
        dtype=read_dtype(shape, passed.get("dtype")),
        context_length=given.whole(context_length, "context_length", 1, 10**8),
        concurrency=given.whole(passed.get("concurrency", 8), "concurrency", 1, 10**6),
        memory_fraction=given.number(passed.get("memory_fraction", 0.9), "memory_fraction", 0.01, 1),
        tp=given.whole(passed["tp"], "tp", 1, 1024) if "tp" in passed else None,
        pp=given.whole(passed["pp"], "pp", 1, len(shape.layers)) if "pp" in passed else None,
    )


def read_dtype(shape: Shape, value: Any) -> str:
    if is_unset(value):
        return shape.dtype
    return given.word(
        _SPELLINGS.get(value.strip().lower(), value) if isinstance(value, str) else value, "dtype", DTYPES
    )
