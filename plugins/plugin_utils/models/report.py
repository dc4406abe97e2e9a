"""Answers as the filters return them. `summary` holds the same as lines to read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..findings import counted, listed
from .assumptions import assumptions
from .frameworks import FRAMEWORKS, Settings
from .hardware import GIB
from .memory import FLOAT_BYTES, OVERHEAD, idle_footprint
from .remedies import Refusal
from .search import ModelPlan, Question
from .shape import Shape
from .splits import Split


def size_report(shape: Shape, dtype: str) -> dict[str, Any]:
    depth = len(shape.layers)
    return {
        "model_type": shape.model_type,
        "parameters": shape.parameters,
        "layers": depth,
        "dtype": dtype,
        "weight_bytes": idle_footprint(shape, dtype, Split(1, 1, 1, 1)).before[-1],
        "kv_bytes_per_token": depth * shape.attention.cached * FLOAT_BYTES,
    }


def plan_report(plan: ModelPlan, hosts: Sequence[str] = ()) -> dict[str, Any]:
    question, split = plan.question, plan.split
    settings = {name: write(plan) for name, write in FRAMEWORKS.items()}
    named = f" ({listed(hosts)})" if hosts else ""
    verdict = (
        f"The model fits in {question.workload.dtype} on {counted(plan.servers, 'server')} of {question.hardware}"
        f"{named}: TP {split.tp}, PP {split.pp}, DP {split.dp}, EP {split.ep}."
    )
    lines = [verdict, *_table(plan), *map(_usage, settings, settings.values())]
    return {
        "fits": True,
        "servers": plan.servers,
        "hosts": list(hosts),
        **vars(split),
        "layers": plan.layers,
        "stages": [
            {
                "weight_bytes": stage.weights,
                "kv_cache_bytes": stage.kv_cache,
                "overhead_bytes": OVERHEAD,
                "total_bytes": stage.total,
            }
            for stage in plan.stages
        ],
        **{name: {**vars(one), "args": list(one.args)} for name, one in settings.items()},
        **_closing(question, lines),
    }


def refusal_report(question: Question, refusal: Refusal) -> dict[str, Any]:
    lines = [refusal.reason, *(f"To make it fit: {remedy}" for remedy in refusal.remedies)]
    return {
        "fits": False,
        **dict.fromkeys(("servers", "tp", "pp", "dp", "ep", "layers")),
        "reason": refusal.reason,
        "remedies": list(refusal.remedies),
        **_closing(question, lines),
    }


def _closing(question: Question, lines: list[str]) -> dict[str, Any]:
    shape, assumed = question.shape, list(assumptions(question))
    title = f"{shape.model_type}: {shape.parameters:,} parameters in {counted(len(shape.layers), 'layer')}."
    return {
        "usable_bytes": question.usable,
        "assumptions": assumed,
        "summary": [title, *lines, *(f"Assumed: {one}" for one in assumed)],
    }


def _table(plan: ModelPlan) -> Iterator[str]:
    rows = [("stage", "layers", "weights", "KV cache", "overhead", "total", "spare")]
    for n, stage in enumerate(plan.stages):
        sizes = (stage.weights, stage.kv_cache, OVERHEAD, stage.total, plan.question.usable - stage.total)
        weights, cache, overhead, total, spare = (f"{size / GIB:.2f}" for size in sizes)
        span = f"{stage.first_layer}-{stage.first_layer + stage.layers - 1}"
        rows.append((str(n), span, weights, cache, overhead, total, spare))
    for n, row in enumerate(rows):
        yield "".join(f"{cell:>10}" for cell in row) + ("" if n else "  (GiB on each NPU)")


def _usage(name: str, settings: Settings) -> str:
    words = [*(f"{key}={value}" for key, value in settings.env.items()), *settings.args, *_leaves(settings.config)]
    return f"{name}: {settings.problem or ' '.join(words)}"


def _leaves(config: Mapping[str, Any]) -> Iterator[str]:
    """Each value under its own key alone: Ansible would print JSON with every quote escaped."""
    for key, value in config.items():
        inner = value[0] if key == "ModelConfig" else value
        yield from _leaves(inner) if isinstance(inner, Mapping) else [f"{key}={json.dumps(inner).replace(' ', '')}"]
