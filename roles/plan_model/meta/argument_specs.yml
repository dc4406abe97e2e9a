---
# Most types are raw: the planner takes every ordinary spelling, and explains a bad value.
argument_specs:
  main:
    short_description: Say whether a model fits, and how to split it
    description:
      - Prints what P(npuops.ascend.plan_model#filter) answers, and fails if the model does not fit. It changes nothing.
      - It plans for the play's servers, unless O(ascend_plan_npus_per_server) and O(ascend_plan_memory_gib) describe others.
    options:
      ascend_model_config:
        description:
          - Required. The model's directory, whose safetensors headers are then read, or its C(config.json) alone.
          - On the controller, a relative path starts where the command did.
        type: str
      ascend_model_host:
        description: The inventory host on which that path lies. By default the controller.
        type: str
      ascend_model_dtype:
        description: The precision of the weights, V(bf16), V(fp16), V(w8a8) or V(w4a8). By default the model's own, as the NPU loads it.
        type: raw
      ascend_model_context_length:
        description: The tokens of one request, prompt and answer together. By default the model's own, as far as it fits.
        type: raw
      ascend_model_concurrency:
        description: How many requests the whole deployment serves at once. By default as many as fit, up to 128 on a replica.
        type: raw
      ascend_model_memory_fraction:
        description: The part that may be used of what an NPU offers a framework. By default 0.9 to 0.95, and less for SGLang.
        type: raw
      ascend_model_tp:
        description: Fixes the tensor parallel size.
        type: raw
      ascend_model_pp:
        description: Fixes the number of pipeline stages. A MoE model gets more than one only this way.
        type: raw
      ascend_plan_npus_per_server:
        description: The NPUs in each server of a described cluster. Each die of an A3 card is one.
        type: raw
      ascend_plan_memory_gib:
        description: One NPU's total memory in a described cluster, as C(npu-smi) shows it.
        type: raw
      ascend_plan_generation:
        description: A described cluster's generation. It decides the precision, the TP groups of a V(a2), and C(HCCL_BUFFSIZE).
        type: raw
      ascend_plan_max_servers:
        description: The most servers to use. No more than 128 are tried.
        type: raw
      ascend_root:
        description: As in the role P(npuops.ascend.discover#role).
        type: str
        default: /
      ascend_host_ip:
        description: As in the role P(npuops.ascend.discover#role).
        type: str
      ascend_tool_timeout:
        description: As in the role P(npuops.ascend.discover#role).
        type: float
        default: 30
      ascend_parallel_queries:
        description: As in the role P(npuops.ascend.discover#role).
        type: bool
        default: true
    examples: |
      - name: Ask how the cluster would serve a quantised model
        hosts: ascend
        gather_facts: false
        roles: [npuops.ascend.plan_model]
        vars:
          ascend_model_config: DeepSeek-R1/config.json
          ascend_model_dtype: w8a8
