---
# The pods alternate, so a table's order is not the inventory's. The A2 server starts without NPU addresses.
servers:
  - {hardware: a3, super_pod: 7}
  - {hardware: a3, super_pod: 2}
  - {hardware: a3, super_pod: 7}
  - hardware: a2
    npu_network: none
    vars:
      ascend_network: {subnet: 10.40.0.0/24, gateway: 10.40.0.1}
vars:
  ascend_jobs:
    train: {hosts: "node1,node2,node3", devices: 0-11}
    side: {hosts: node1, devices: 12-15, memory_pools: "8GiB:2MiB,2GiB"}
    left: {hosts: node4, devices: 0-1, memory_pools: 4GiB}
    right: {hosts: node4, devices: 2-3, framework: vllm}
  ascend_output_dir: "{{ inventory_dir }}/out"
