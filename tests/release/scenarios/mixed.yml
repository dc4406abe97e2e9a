---
# A2, 910A and 310P servers, with every framework on one server. node1 and node3 start without NPU addresses.
servers:
  - hardware: a2
    npu_network: none
    vars:
      ascend_host_tuning: true
      ascend_network:
        subnet: 10.20.0.0/16
        gateway: 10.20.0.1
        netdetect: gateway
        mtu: 8192
        tls: false
        pfc: 0,0,0,0,1,0,0,0
        dscp_to_tc: {33: 2}
        force: false
      ascend_npu_addresses: {4: 10.20.9.5/16}
  - hardware: a2
    prefix: 16
    vars: {ascend_network: {subnet: 10.20.0.0/16, tls: false}, ascend_cpus_per_npu: 6, ascend_reserved_cpus: 0-3}
  - hardware: 910a
    npu_network: none
    vars:
      ascend_network:
        subnet: [10.20.0.0/16, 10.28.0.0/16, 10.36.0.0/16, 10.44.0.0/16]
        gateway: [10.20.0.1, 10.28.0.1, 10.36.0.1, 10.44.0.1]
  - {hardware: 910a, prefix: 16}
  - {hardware: 310p}
vars:
  ascend_pings: none
  ascend_exports: [slurm]
  ascend_jobs:
    pipeline:
      hosts: [node1, node2]
      devices: 0-3
      framework: vllm
      model: {config: dense.json, tp: 4, pp: 2}
    torch: {hosts: [node1], devices: "4,6", memory_pools: [{size: 4GiB}], numa_config: true}
    vllm: {hosts: [node1], devices: 7, framework: vllm}
    mindspore: {hosts: [node2], devices: [4, 5], framework: mindspore}
    unbound: {hosts: [node2], devices: 6-7, framework: mindie, cpu_binding: false}
    first_generation: {hosts: [node3, node4]}
    mindie: {hosts: [node5], framework: mindie, model: dense.json}
controller_files:
  dense.json: >-
    {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}
playbooks: [bringup]
