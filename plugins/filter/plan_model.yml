---
DOCUMENTATION:
  name: plan_model
  short_description: Say whether a language model fits, on how few servers, and how to split it
  version_added: 0.1.0
  author: The npuops.ascend contributors (!UNKNOWN)
  description:
    - Finds the fewest servers that can serve a model, and its tensor, pipeline, data and expert parallelism on them.
    - Give either O(facts), or O(npus_per_server) and O(memory_gib).
    - A model that does not fit is not an error. RV(_value.fits) is then V(false).
  options:
    _input:
      description: The model's directory or C(config.json), as P(npuops.ascend.model_size#filter) takes it.
      type: raw
      required: true
    npus_per_server:
      description: The NPUs in each server. Each die of an A3 card is one.
      type: int
    memory_gib:
      description: One NPU's total memory, as C(npu-smi) shows it. Of 64 GiB, a framework is offered 60.96.
      type: float
    generation:
      description: As in the facts. It decides the precision, the TP groups of a V(a2), and C(HCCL_BUFFSIZE).
      type: str
    facts:
      description:
        - The C(ansible_facts.ascend) of one server, a list of them, or a mapping from names to them.
        - A plan uses servers of one kind, and counts no NPU whose health is Critical, UNKNOWN or unreadable.
      type: raw
    max_servers:
      description: The most servers to use. No more than 128 are tried.
      type: int
    dtype:
      description:
        - The precision of the weights. By default the model's own, as the NPU loads it.
        - The 910A and the 310 family refuse V(bf16). An FP8 checkpoint's directory refuses V(w8a8) and V(w4a8).
      type: str
      choices: [bf16, fp16, w8a8, w4a8]
    context_length:
      description: The tokens of one request, prompt and answer together. By default the model's own, as far as it fits.
      type: int
    concurrency:
      description: How many requests the whole deployment serves at once. By default as many as fit, up to 128 on a replica.
      type: int
    memory_fraction:
      description: The part that may be used of what an NPU offers a framework. By default 0.9 to 0.95, and less for SGLang.
      type: float
    tp:
      description: Fixes the tensor parallel size.
      type: int
    pp:
      description: Fixes the number of pipeline stages. A MoE model gets more than one only this way.
      type: int

EXAMPLES: |
  - name: Show vLLM's arguments
    ansible.builtin.debug:
      msg: "{{ plan.vllm.args | join(' ') if plan.fits else plan.remedies }}"
    vars:
      plan: "{{ lookup('file', 'config.json') | npuops.ascend.plan_model(npus_per_server=8, memory_gib=64, dtype='w8a8') }}"

RETURN:
  _value:
    description:
      - The answer. If the model fits, it also has C(vllm), C(sglang), C(mindie), C(mindspeed) and C(mindformers).
      - Each of those has C(args), C(env), C(config) (keys for the framework's file) and C(problem), which is null unless
        that framework cannot run the plan.
      - C(sglang) lacks the parallel sizes. Its C(--tp-size) is RV(_value.tp) times RV(_value.dp).
        Where it needs a wider TP than vLLM, its C(args) end with C(--attn-dp-size).
    type: dict
    contains:
      fits:
        description: Whether the model fits. If not, the number of servers, the parallel sizes, the limits and the layers are null.
        type: bool
      servers:
        description: How many servers it takes.
        type: int
      hosts:
        description: Which of the servers in O(facts).
        type: list
        elements: str
        returned: if it fits
      tp:
        description: The tensor parallel size.
        type: int
      pp:
        description: The number of pipeline stages.
        type: int
      dp:
        description: The data parallel size.
        type: int
      ep:
        description: The expert parallel size.
        type: int
      context_length:
        description: The context that vLLM gets. SGLang and MindIE have their own in their settings.
        type: int
      concurrency:
        description: The requests that vLLM serves at once, on all replicas together.
        type: int
      layers:
        description: Each stage's number of layers.
        type: list
        elements: int
      stages:
        description: What one NPU of each stage holds, as C(weight_bytes), C(kv_cache_bytes), C(overhead_bytes) and C(total_bytes).
        type: list
        elements: dict
        returned: if it fits
      usable_bytes:
        description: What one NPU may hold.
        type: int
      reason:
        description: Why it does not fit.
        type: str
        returned: if it does not fit
      remedies:
        description: Changes, any one of which makes it fit.
        type: list
        elements: str
        returned: if it does not fit
      assumptions:
        description: The assumptions behind the answer.
        type: list
        elements: str
      summary:
        description: The answer as lines to read, with a table of each stage's memory.
        type: list
        elements: str
