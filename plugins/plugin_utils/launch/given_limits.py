"""Reads the limits that a job's own options give vLLM or SGLang, so that the model's plan counts them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..findings import short_repr
from ..models.workload import GivenLimits
from .command_options import LayoutError, option_value, whole_number

_MOST_TOKENS = 100_000_000


def given_limits(framework: str, options: Sequence[str], has_experts: bool) -> GivenLimits:
    if framework not in ("vllm", "sglang"):
        return GivenLimits()
    is_8_bit = re.match("fp8|int8", option_value(options, "--kv-cache-dtype") or "")
    divisor = 2 if is_8_bit else 1
    if framework == "vllm":
        divisor *= whole_number(options, "--decode-context-parallel-size", "-dcp") or 1
        return GivenLimits(
            context_length=_tokens(options, "--max-model-len"),
            requests=whole_number(options, "--max-num-seqs"),
            memory_fraction=_fraction(options, "--gpu-memory-utilization"),
            cache_divisor=divisor,
        )
    requests = whole_number(options, "--max-running-requests")
    # Data-parallel attention shares the number out. Without it, each replica is an instance of its own.
    is_shared = has_experts or attention_dp(options) > 1
    return GivenLimits(
        context_length=_tokens(options, "--context-length"),
        requests=None if is_shared else requests,
        all_requests=requests if is_shared else None,
        memory_fraction=_fraction(options, "--mem-fraction-static"),
        cache_divisor=divisor * (whole_number(options, "--dcp-size", "--decode-context-parallel-size") or 1),
    )


def attention_dp(options: Sequence[str]) -> int:
    """SGLang's size of data-parallel attention, in the spelling of 1.0 or in the earlier one."""
    if "--enable-dp-attention" in options:
        return whole_number(options, "--dp-size", "--data-parallel-size", "--dp") or 1
    return whole_number(options, "--attn-dp-size", "--attention-data-parallel-size") or 1


def _tokens(options: Sequence[str], option: str) -> int | None:
    """Both programs read 32k as 32,000 and 32K as 32,768. With auto or -1, vLLM fits the context by itself."""
    text = option_value(options, option)
    if text is None or text.lower() in ("auto", "-1"):
        return None
    match = re.fullmatch(r"([0-9]{1,9})([KM]?)|([0-9]{1,9}(?:\.[0-9]{1,9})?)([km])", text.strip())
    tokens = 0
    if match:
        factor = {"": 1, "k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}[match[2] or match[4] or ""]
        tokens = int(float(match[1] or match[3]) * factor)
    if not 0 < tokens <= _MOST_TOKENS:
        raise LayoutError(f"{option} is {short_repr(text)}. Give it a number of tokens, such as 32768.")
    return tokens


def _fraction(options: Sequence[str], option: str) -> float | None:
    text = option_value(options, option)
    if text is None:
        return None
    if not re.fullmatch(r"[01]?\.[0-9]+|1\.?", text) or not 0 < float(text) <= 1:
        raise LayoutError(f"{option} is {short_repr(text)}. Give it a number above 0 and up to 1, such as 0.9.")
    return float(text)
