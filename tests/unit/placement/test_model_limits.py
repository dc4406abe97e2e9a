"""The context, the number of requests and the memory fraction that a plan gives each framework."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.filter.placement import plan_model
from plugins.plugin_utils.launch.command_options import option_value
from tests.unit.placement import configs

GIB = 2**30
A2 = {"npus_per_server": 8, "memory_gib": 64, "generation": "a2"}
A3 = {"npus_per_server": 16, "memory_gib": 64, "generation": "a3"}
QWEN3_32B = {**configs.QWEN3_32B, "max_position_embeddings": 40960}
QWEN3_235B = {**configs.QWEN3_235B, "max_position_embeddings": 40960}
DEEPSEEK = {**configs.DEEPSEEK_V3, "max_position_embeddings": 163840, "quantize": "w8a8"}
LONG = {**configs.DENSE, "max_position_embeddings": 2**20}


def limits(plan, framework="vllm"):
    """The context, the requests and the fraction."""
    if framework == "mindie":
        backend = plan["mindie"]["config"]["BackendConfig"]
        fraction = float(plan["mindie"]["env"]["NPU_MEMORY_FRACTION"])
        return backend["ModelDeployConfig"]["maxSeqLen"], backend["ScheduleConfig"]["maxBatchSize"], fraction
    names = {
        "vllm": ("--max-model-len", "--max-num-seqs", "--gpu-memory-utilization"),
        "sglang": ("--context-length", "--max-running-requests", "--mem-fraction-static"),
    }
    return tuple(float(option_value(plan[framework]["args"], name)) for name in names[framework])


def test_a_model_with_room_gets_its_whole_context_and_the_vendors_requests():
    plan = plan_model(QWEN3_32B, **A2)
    assert [limits(plan, name)[:2] for name in ("vllm", "sglang", "mindie")] == [(40960, 128)] * 2 + [(40960, 200)]
    assert (plan["context_length"], plan["concurrency"]) == (40960, 128)
    assert "Under vLLM, it serves a context of 40960 tokens, and 128 requests at once." in plan["summary"]


def test_a_context_that_memory_limits_leaves_three_gib_and_says_what_the_model_has():
    plan = plan_model(LONG, npus_per_server=1, memory_gib=64)
    # 0.9 x 60.96 GiB, less 3.77 of weights, 1 of overhead and 3 of margin, at 192 KiB a token.
    assert limits(plan) == (251 * 1024, 128, 0.9)
    assert plan["summary"][2].endswith("; the model's own context is 1048576.")


def test_mindie_leaves_room_to_compute_a_whole_prompt_at_once():
    # 50.09 GiB are free, and a token takes 192 KiB of cache and 16 x 8 KiB of activations.
    assert limits(plan_model(LONG, npus_per_server=1, memory_gib=64), "mindie")[0] == 160 * 1024


def test_mindie_does_not_reserve_whole_contexts_for_a_multimodal_models_answers():
    plan = plan_model({"model_type": "qwen3_vl", "text_config": QWEN3_32B, "vision_config": configs.VISION}, **A2)
    assert limits(plan, "mindie")[0] == 40960
    assert plan["mindie"]["config"]["BackendConfig"]["ScheduleConfig"]["maxIterTimes"] == 4096


def test_a_tight_fit_keeps_the_context_that_was_tested():
    assert limits(plan_model(QWEN3_235B, **A2)) == (4096, 16, 0.95)


def test_the_fraction_rises_only_as_far_as_a_useful_context_needs():
    # Of 14.75 GiB, 32,768 tokens take 6, beside 3.77 of weights and 4 of overhead and margin.
    assert limits(plan_model(LONG, npus_per_server=1, memory_gib=16))[::2] == (32768, 0.94)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"context_length": 8192}, (8192, 128)),
        ({"concurrency": 4}, (40960, 4)),
        ({"context_length": 1000, "concurrency": 500}, (1000, 500)),
    ],
)
def test_what_the_user_sets_stays_and_the_other_limit_is_chosen(options, expected):
    assert limits(plan_model(QWEN3_32B, **options, **A2))[:2] == expected


def test_a_context_alone_need_not_fit_eight_times():
    one = {"npus_per_server": 1, "memory_gib": 64, "max_servers": 1, "context_length": 200_000}
    assert plan_model(LONG, **one)["fits"] and not plan_model(LONG, concurrency=8, **one)["fits"]


@pytest.mark.parametrize(
    ("keys", "context"),
    [
        ({"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}}, 32768),
        ({"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}}, 40960),
        ({"rope_scaling": {"type": "yarn", "factor": None}}, 40960),
        ({"seq_length": 16384}, 16384),
        ({"max_position_embeddings": None}, 4096),
    ],
)
def test_the_context_is_no_longer_than_any_that_the_config_states(keys, context):
    assert plan_model({**QWEN3_32B, **keys}, **A2)["context_length"] == context


def test_the_310_family_keeps_its_attention_mask_small():
    assert limits(plan_model(LONG, npus_per_server=4, memory_gib=43, generation="310p"))[:2] == (16384, 32)


@pytest.mark.parametrize("server", [A2, A3])
def test_deepseek_gets_the_vendors_dp_4_and_tp_4(server):
    plan = plan_model(DEEPSEEK, **server)
    context, requests, _fraction = limits(plan)
    assert (plan["tp"], plan["dp"]) == (4, 4)
    assert context >= 65536 and 32 <= requests <= 128


def test_latent_attention_stays_wide_where_a_narrow_tp_would_be_a_tight_fit():
    assert plan_model(DEEPSEEK, **{**A3, "memory_gib": 60})["tp"] == 8
    assert plan_model(DEEPSEEK, tp=16, **A3)["tp"] == 16


def test_sglang_keeps_its_own_reserve():
    # Its guide for DeepSeek on Ascend has 0.6 to 0.815. It keeps at least 10 GiB by itself.
    for config in (QWEN3_32B, DEEPSEEK):
        assert 0.6 <= limits(plan_model(config, **A3), "sglang")[2] <= 0.815
    assert limits(plan_model(QWEN3_32B, memory_fraction=0.88, **A3), "sglang")[2] == 0.88
    tight = plan_model(QWEN3_235B, **A2)["sglang"]
    assert not tight["args"] and "Use 2 servers." in tight["problem"]


def test_sglang_is_told_its_own_ranks_where_it_needs_a_wider_tp():
    plan = plan_model(DEEPSEEK, **{**A3, "memory_gib": 62})
    assert (plan["dp"], option_value(plan["sglang"]["args"], "--attn-dp-size")) == (4, "2")


@pytest.mark.parametrize(("server", "is_set"), [(A2, True), (A3, False)])
def test_experts_across_a2_servers_are_told_hccls_two_switches(server, is_set):
    plan = plan_model(DEEPSEEK, **server)
    pair = {"HCCL_INTRA_PCIE_ENABLE": "1", "HCCL_INTRA_ROCE_ENABLE": "0"}
    assert [pair.items() <= plan[name]["env"].items() for name in ("vllm", "sglang")] == [is_set] * 2


@settings(max_examples=60)
@given(
    st.sampled_from([QWEN3_32B, DEEPSEEK, LONG, {**LONG, "model_type": "qwen3_5"}]),
    st.sampled_from([A2, A3, {**A2, "npus_per_server": 2}, {**A2, "memory_gib": 32}]),
    st.sampled_from([None, 100, 30000, 160000]),
    st.sampled_from([None, 1, 300]),
)
def test_the_chosen_limits_fit_and_never_cost_a_server(config, server, context, concurrency):
    plan = plan_model(config, context_length=context, concurrency=concurrency, **server)
    if not plan["fits"]:
        return
    assert max(stage["total_bytes"] for stage in plan["stages"]) <= plan["usable_bytes"]
    assert (context or 4096) <= plan["context_length"] <= (context or config["max_position_embeddings"])
    assert plan["concurrency"] >= (concurrency or 8)
    if context is None:
        assert plan["servers"] == plan_model(config, context_length=4096, concurrency=concurrency, **server)["servers"]
