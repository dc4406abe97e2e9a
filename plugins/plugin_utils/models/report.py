"""Builds the results of the filters model_size and plan_model, with a `summary` for people to read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..findings import join_names, plural
from .frameworks import FRAMEWORKS, Settings
from .hardware import GIB
from .memory import FLOAT_BYTES, OVERHEAD, Stage, idle_footprint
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


def plan_report(plan: ModelPlan, hosts: Sequence[str] = (), notes: Sequence[str] = ()) -> dict[str, Any]:
    question = plan.question
    split = plan.split
    named = f" ({join_names(hosts)})" if hosts else ""
    verdict = (
        f"The model fits in {question.workload.dtype} on {plural(plan.servers, 'server')} of {question.hardware}"
        f"{named}: TP {split.tp}, PP {split.pp}, DP {split.dp}, EP {split.ep}."
    )
    lines = [verdict, *_memory_table(plan)]
    result = {
        "fits": True,
        "servers": plan.servers,
        "hosts": list(hosts),
        **vars(split),
        "layers": plan.layers,
        "stages": [_stage_report(stage) for stage in plan.stages],
    }
    for name, settings_for in FRAMEWORKS.items():
        settings = settings_for(plan)
        result[name] = {**vars(settings), "args": list(settings.args)}
        lines.append(_framework_line(name, settings))
    return {**result, **_common_keys(question, lines, notes)}


def refusal_report(question: Question, refusal: Refusal, notes: Sequence[str] = ()) -> dict[str, Any]:
    lines = [refusal.reason, *(f"To make it fit: {remedy}" for remedy in refusal.remedies)]
    return {
        "fits": False,
        **dict.fromkeys(("servers", "tp", "pp", "dp", "ep", "layers")),
        "reason": refusal.reason,
        "remedies": list(refusal.remedies),
        **_common_keys(question, lines, notes),
    }


def _stage_report(stage: Stage) -> dict[str, int]:
    return {
        "weight_bytes": stage.weights,
        "kv_cache_bytes": stage.kv_cache,
        "overhead_bytes": OVERHEAD,
        "total_bytes": stage.total,
    }


def _common_keys(question: Question, lines: list[str], notes: Sequence[str]) -> dict[str, Any]:
    """The keys that a result has whether or not the model fits."""
    shape = question.shape
    assumed = [*notes, *_assumptions(question)]
    title = f"{shape.model_type}: {shape.parameters:,} parameters in {plural(len(shape.layers), 'layer')}."
    return {
        "usable_bytes": question.usable,
        "assumptions": assumed,
        "summary": [title, *lines, *(f"Assumed: {one}" for one in assumed)],
    }


def _memory_table(plan: ModelPlan) -> Iterator[str]:
    yield _row(["stage", "layers", "weights", "KV cache", "overhead", "total", "spare"]) + "  (GiB on each NPU)"
    for number, stage in enumerate(plan.stages):
        cells = [str(number), f"{stage.first_layer}-{stage.first_layer + stage.layers - 1}"]
        for size in (stage.weights, stage.kv_cache, OVERHEAD, stage.total, plan.question.usable - stage.total):
            cells.append(f"{size / GIB:.2f}")
        yield _row(cells)


def _row(cells: list[str]) -> str:
    return "".join(cell.rjust(10) for cell in cells)


def _framework_line(name: str, settings: Settings) -> str:
    if settings.problem:
        return f"{name}: {settings.problem}"
    variables = [f"{key}={value}" for key, value in settings.env.items()]
    return f"{name}: {' '.join([*variables, *settings.args, *_flattened(settings.config)])}"


def _flattened(config: Mapping[str, Any]) -> Iterator[str]:
    """Each innermost value as key=value. Ansible would print JSON with every quote escaped."""
    for key, value in config.items():
        inner = value[0] if key == "ModelConfig" else value
        if isinstance(inner, Mapping):
            yield from _flattened(inner)
        else:
            yield f"{key}={json.dumps(inner).replace(' ', '')}"


def _assumptions(question: Question) -> Iterator[str]:
    shape = question.shape
    workload = question.workload
    yield "Inference only: training also needs memory for gradients and the optimiser."
    yield (
        f"Each NPU may use {workload.memory_fraction:g} of its total memory, {question.usable / GIB:.2f} GiB. "
        f"Of that, {OVERHEAD / GIB:g} GiB is set aside for activations and buffers."
    )
    yield (
        f"The 16-bit KV cache holds {plural(workload.concurrency, 'request')} of {workload.context_length} tokens, "
        "shared out among the replicas."
    )
    if shape.attention.kv_heads is None:
        yield "Each NPU of a TP group holds the whole MLA cache. No MTP layer is loaded."
    if workload.dtype == "w8a8":
        yield "Linear layers take 8 bits a weight; embeddings, norms and routers take 16."
    elif workload.dtype == "w4a8" and shape.experts:
        yield "Routed experts take 4.5 bits a weight, other linear layers 8; embeddings, norms and routers take 16."
    elif workload.dtype == "w4a8":
        yield "Linear layers take 4.5 bits a weight; embeddings, norms and routers take 16."
    elif shape.quantised:
        yield f"The config describes quantised weights, but the plan is for {workload.dtype}. Set dtype to match."
    if shape.vision is None:
        yield "The vision tower is not counted: its config does not give its size."
    elif shape.vision:
        yield f"The vision tower is taken as {shape.vision:,} 16-bit parameters, whole on each NPU of the first stage."
    if shape.max_positions and workload.context_length > shape.max_positions:
        yield f"The model is extended past its max_position_embeddings of {shape.max_positions}."
