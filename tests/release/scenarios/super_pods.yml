---
# Three A3 servers in two super pods, with every framework on several servers.
servers:
  - {hardware: a3, super_pod: 0, count: 2}
  - {hardware: a3, super_pod: 1}
vars:
  ascend_pings: none
  ascend_exports: [slurm, kubernetes]
  ascend_jobs:
    train:
      devices: 0-3
      backup_addresses: true
      device_port: 16667
      host_port: 16700
      model: {config: dense.json, tp: 4, pp: 3}
      env:
        QUOTES: it's "quoted"
        NOT_EXPANDED: $PATH `id` $(id) \n ; & * !
        LINES: "one\ntwo\tthree\n"
        CHINESE: 模型 目录
        EMPTY: ""
        SWITCH: true
        NUMBER: 1
        VERSION: "1.10"
        MASTER_PORT: 23456
    spore:
      hosts: [node2, node1]
      devices: 4-7
      framework: mindspore
      logical_super_pods: {left: [node2], right: [node1]}
      model: {config: dense.json}
      memory_pools: 8GiB:2MiB,2GiB
      numa_config: true
    serve:
      hosts: [node1, node2]
      devices: 8-11
      framework: vllm
      model: {config: experts.json, dtype: w8a8, context_length: 16384, concurrency: 4}
    mind:
      hosts: [node1, node2]
      devices: 12-15
      framework: mindie
      mode: "0600"
      model: {config: experts.json, memory_fraction: 0.95}
    replicas:
      hosts: [node3]
      devices: 8-15
      framework: vllm
      mode: "0644"
      model: {config: dense.json, tp: 2}
controller_files:
  dense.json: >-
    {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}
  experts.json: >-
    {"model_type": "qwen3_moe", "hidden_size": 2048, "intermediate_size": 6144, "moe_intermediate_size": 768,
    "num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "num_experts": 128,
    "num_experts_per_tok": 8, "vocab_size": 151936}
playbooks: [bringup]
