---
- name: Check the variables' names
  tags: [discover]
  npuops.ascend._advance:
    role: discover
  run_once: true # noqa: run-once[task]

- name: Gather NPU facts
  tags: [discover]
  npuops.ascend.npu_facts:
    subsets: "{{ query('npuops.ascend._words', ascend_fact_subsets) or ['all'] }}"
    root: "{{ ascend_root }}"
    host_ip: "{{ ascend_host_ip }}"
    timeout: "{{ ascend_tool_timeout }}"
  environment:
    NPUOPS_PARALLEL_QUERIES: "{{ ascend_parallel_queries | bool }}"
