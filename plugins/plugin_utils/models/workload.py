"""The way in which the user wants to serve a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.errors import AscendError
from ..options import is_unset, read_with_schema
from .precision import Precision, loaded_precision
from .shape import Shape

_DTYPE_ALIASES = {"bfloat16": "bf16", "float16": "fp16"}
# Unless the user asks for more, a model fits if it can serve this much.
_LEAST_CONTEXT = 4096
_LEAST_REQUESTS = 8


@dataclass(frozen=True)
class Workload:
    """The cache must hold one request of `context_length`, and also `concurrency` requests over all replicas.

    Those have `request_length` tokens, or with None the whole context. `unset` names those of context_length and
    concurrency that the user left out: their values here only test the fit. Any size that is None, the planner chooses.
    `imposed` names the sizes that follow from a job's layout, and not from what the user wrote.
    The last three fields come from `GivenLimits`.
    """

    precision: Precision
    context_length: int
    concurrency: int
    memory_fraction: float | None
    tp: int | None
    pp: int | None
    dp: int | None = None
    hccl_buffer_mb: int | None = None
    imposed: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    request_length: int | None = None
    request_limit: int | None = None
    total_request_limit: int | None = None
    cache_divisor: int = 1

    @property
    def is_context_open(self) -> bool:
        return "context_length" in self.unset

    @property
    def tokens_per_request(self) -> int:
        return min(self.request_length or self.context_length, self.context_length)

    @property
    def fixed(self) -> list[str]:
        return [key for key in ("tp", "pp", "dp") if getattr(self, key)]


def read_workload(shape: Shape, options: Mapping[str, Any], label: str, generation: str | None) -> Workload:
    """`label` is the user's name for the mapping of options, or "" if the user gave them one by one."""
    given = read_with_schema(options, "model", "workload", label)
    depth = shape.depth
    if given.get("pp", 1) > depth:
        raise AscendError(f"pp is {given['pp']}, but each stage needs a layer. Give a whole number from 1 to {depth}.")
    unset = tuple(key for key in ("context_length", "concurrency") if key not in given)
    return Workload(
        precision=read_precision(shape, given.get("dtype"), generation),
        context_length=given.get("context_length", min(shape.max_positions or _LEAST_CONTEXT, _LEAST_CONTEXT)),
        concurrency=given.get("concurrency", _LEAST_REQUESTS),
        memory_fraction=float(given["memory_fraction"]) if "memory_fraction" in given else None,
        tp=given.get("tp"),
        pp=given.get("pp"),
        unset=unset,
        request_length=_LEAST_CONTEXT if unset else None,
    )


@dataclass(frozen=True)
class GivenLimits:
    """What a job's own options tell its framework. They win over the planned ones, so they are the ones to count.

    `requests` is for one replica, and `all_requests` for all of them. `cache_divisor` is how many times smaller the
    options make an NPU's cache.
    """

    context_length: int | None = None
    requests: int | None = None
    all_requests: int | None = None
    memory_fraction: float | None = None
    cache_divisor: int = 1

    def apply(self, workload: Workload) -> Workload:
        if self.context_length:
            unset = tuple(key for key in workload.unset if key != "context_length")
            length = workload.request_length or workload.context_length
            workload = replace(workload, context_length=self.context_length, unset=unset, request_length=length)
        return replace(
            workload,
            memory_fraction=self.memory_fraction or workload.memory_fraction,
            request_limit=self.requests,
            total_request_limit=self.all_requests,
            cache_divisor=self.cache_divisor,
        )


def read_precision(shape: Shape, dtype: Any, generation: str | None) -> Precision:
    asked = None
    if not is_unset(dtype):
        asked = read_with_schema(dtype, "model", "dtype", "dtype")
        asked = _DTYPE_ALIASES.get(asked, asked)
    return loaded_precision(shape.saved, asked, generation, shape.files is not None)
