"""Turns a model's plan into the arguments, variables and config keys of each framework."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from .memory import MIB, dispatch_bytes, dispatches
from .precision import FLOATS, WITHOUT_BF16
from .search import ModelPlan

_VLLM_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
_DEEPEP_STOCK_TOKENS = 128
_MINDIE_MAX_INPUT = 4194304
_MINDIE_STOCK_PREFILL = 8192
_MINDIE_MULTIMODAL_ANSWER = 4096
# With experts across A2 servers, SGLang's dispatch fails without these, and vllm-ascend's is slower.
A2_EXPERT_VARIABLES = {"HCCL_INTRA_PCIE_ENABLE": "1", "HCCL_INTRA_ROCE_ENABLE": "0"}


@dataclass(frozen=True)
class Settings:
    """`config` has keys to merge into the framework's file. `problem` says why the framework cannot run the plan."""

    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None


def vllm(plan: ModelPlan) -> Settings:
    split = plan.split
    workload = plan.question.workload
    flags: dict[str, object] = {
        "tensor-parallel-size": split.tp,
        "pipeline-parallel-size": split.pp,
        "data-parallel-size": split.dp,
    }
    if 1 < plan.servers <= split.dp:
        flags["data-parallel-size-local"] = split.dp // plan.servers
    flags["max-model-len"] = workload.context_length
    flags["max-num-seqs"] = plan.request_limit
    flags["gpu-memory-utilization"] = plan.question.memory_fraction
    flags.update(_precision_flags(plan, "ascend"))
    args = _args(flags)
    if split.ep > 1:
        args += ("--enable-expert-parallel",)
    env = _expert_variables(plan)
    if split.pp > 1:
        env["VLLM_PP_LAYER_PARTITION"] = _layer_list(plan)
    return Settings(args, env)


def sglang(plan: ModelPlan) -> Settings:
    """Without the sizes of TP, PP and attention DP, which SGLang counts in its own way. They are the job's to give."""
    split = plan.split
    workload = plan.question.workload
    flags: dict[str, object] = {
        "context-length": workload.context_length,
        "max-running-requests": plan.request_limit * split.dp,
        "mem-fraction-static": plan.question.memory_fraction,
    }
    flags.update(_precision_flags(plan, "modelslim"))
    env = _expert_variables(plan)
    # On NPUs, SGLang spreads experts only with a backend that dispatches. Without, TP cuts them, in the same memory.
    if dispatches(plan.question.hardware, split):
        flags.update({"ep-size": split.ep, "moe-a2a-backend": "deepep"})
        tokens = plan.hccl_buffer_mb * MIB // dispatch_bytes(plan.question.shape)
        needed = ceil(plan.request_limit / split.tp)
        env["SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK"] = str(max(needed, min(tokens, _DEEPEP_STOCK_TOKENS)))
    if split.pp > 1:
        env["SGLANG_PP_LAYER_PARTITION"] = _layer_list(plan)
    return Settings(_args(flags), env)


def mindie(plan: ModelPlan) -> Settings:
    split = plan.split
    workload = plan.question.workload
    if split.pp > 1:
        return Settings(
            problem=f"The plan has {split.pp} pipeline stages, and MindIE's tp x dp must be all of its NPUs."
        )
    # Across servers, MindIE takes the size from the rank table.
    model: dict[str, Any] = {"worldSize": plan.question.hardware.npus, "tp": split.tp}
    # 2.2 fails on several servers without dp. moe_tp defaults to tp, but must cover all NPUs even in a dense model.
    model.update(dp=split.dp, moe_tp=split.tp * split.dp)
    # It documents EP for DeepSeek alone. By default it cuts each expert over all NPUs, which takes the same memory.
    if split.ep > 1 and plan.question.shape.model_type.startswith("deepseek"):
        model.update(moe_tp=1, moe_ep=split.ep)
    if plan.question.shape.model_type == "deepseek_v32":
        if split.tp * split.dp < 32:
            return Settings(problem="MindIE needs 32 NPUs for DeepSeek-V3.2. Use four A2 servers, or two A3.")
        model["backendType"] = "torch"
    # Beside maxSeqLen, three more keys cap a request.
    context = workload.context_length
    longest_input = min(context, _MINDIE_MAX_INPUT)
    # For a multimodal model, it reserves the cache of maxBatchSize answers of the longest length.
    is_answer_short = plan.question.shape.has_tower and workload.is_context_open
    schedule = {
        "maxIterTimes": min(context, _MINDIE_MULTIMODAL_ANSWER) if is_answer_short else context,
        "maxPrefillTokens": max(longest_input, _MINDIE_STOCK_PREFILL),
        "maxBatchSize": plan.request_limit,
    }
    backend = {
        "multiNodesInferEnabled": plan.servers > 1,
        "ModelDeployConfig": {"maxSeqLen": context, "maxInputTokenLen": longest_input, "ModelConfig": [model]},
        "ScheduleConfig": schedule,
    }
    env = {"NPU_MEMORY_FRACTION": str(plan.question.memory_fraction), **_expert_variables(plan)}
    return Settings(env=env, config={"BackendConfig": backend})


def mindspeed(plan: ModelPlan) -> Settings:
    split = plan.split
    kv_heads = min(plan.question.shape.kv_heads, default=None)
    if kv_heads and kv_heads % split.tp:
        return Settings(problem=f"MindSpeed needs tp to divide the {kv_heads} key-value heads. Set tp to {kv_heads}.")
    flags: dict[str, object] = {"tensor-model-parallel-size": split.tp, "pipeline-model-parallel-size": split.pp}
    if split.ep > 1:
        flags.update({"expert-model-parallel-size": split.ep, "expert-tensor-parallel-size": 1})
    if split.pp > 1:
        flags["num-layer-list"] = _layer_list(plan)
    return Settings(_args(flags), _expert_variables(plan))


def mindformers(plan: ModelPlan) -> Settings:
    split = plan.split
    # MindFormers takes each stage's layers as the difference from an even cut.
    even = sum(plan.layers) // split.pp
    sizes = {"data_parallel": split.dp, "model_parallel": split.tp, "pipeline_stage": split.pp}
    offset = [layers - even for layers in plan.layers] if split.pp > 1 else 0
    parallel = {**sizes, "expert_parallel": split.ep}
    config = {"parallel_config": parallel, "model": {"model_config": {"offset": offset}}}
    return Settings(env=_expert_variables(plan), config=config)


FRAMEWORKS: dict[str, Callable[[ModelPlan], Settings]] = {
    "vllm": vllm,
    "sglang": sglang,
    "mindie": mindie,
    "mindspeed": mindspeed,
    "mindformers": mindformers,
}


def _precision_flags(plan: ModelPlan, modelslim: str) -> dict[str, str]:
    """`modelslim` is the framework's name for ModelSlim's format. It finds any other format in the config."""
    precision = plan.question.workload.precision
    saved = plan.question.shape.saved
    is_float = precision.weights in FLOATS
    flags = {}
    if is_float or plan.question.hardware.generation in WITHOUT_BF16 or precision.float_type != saved.float_type:
        flags["dtype"] = _VLLM_DTYPES[precision.float_type]
    if not is_float and not (saved.is_detected and precision.weights == saved.quantised):
        flags["quantization"] = modelslim
    return flags


def _expert_variables(plan: ModelPlan) -> dict[str, str]:
    return {"HCCL_BUFFSIZE": str(plan.hccl_buffer_mb)} if plan.hccl_buffer_mb else {}


def _args(flags: Mapping[str, object]) -> tuple[str, ...]:
    args: list[str] = []
    for flag, value in flags.items():
        args += [f"--{flag}", str(value)]
    return tuple(args)


def _layer_list(plan: ModelPlan) -> str:
    return ",".join(map(str, plan.layers))
