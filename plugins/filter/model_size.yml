---
DOCUMENTATION:
  name: model_size
  short_description: Count a language model's parameters from its config.json
  version_added: 0.1.0
  author: The npuops.ascend contributors (!UNKNOWN)
  description:
    - Counts as transformers does, for Llama, Mistral, Mixtral, Qwen2, Qwen3 (dense and MoE) and DeepSeek V2 and V3.
    - Any other architecture is an error.
  positional: dtype
  options:
    _input:
      description: A Hugging Face C(config.json), as a mapping or as JSON text. A nested C(text_config) is followed.
      type: raw
      required: true
    dtype:
      description: The precision of the weights. By default V(fp16) if the config says C(float16), and otherwise V(bf16).
      type: str
      choices: [bf16, fp16, w8a8, w4a8]

EXAMPLES: |
  - name: Show the size of the quantised weights
    ansible.builtin.debug:
      msg: "{{ (lookup('file', 'config.json') | npuops.ascend.model_size('w8a8')).weight_bytes | human_readable }}"

RETURN:
  _value:
    description: The model's sizes.
    type: dict
    contains:
      model_type:
        description: The language model's architecture.
        type: str
      layers:
        description: Its number of layers.
        type: int
      dtype:
        description: The precision that RV(_value.weight_bytes) is for.
        type: str
      parameters:
        description: The language model's parameters, without a vision tower or an MTP layer.
        type: int
      weight_bytes:
        description: One copy of the weights, with an estimate for a vision tower.
        type: int
      kv_bytes_per_token:
        description: The 16-bit KV cache for one token, over all layers.
        type: int
