---
- name: Gather NPU facts
  tags: [discover]
  npuops.ascend.npu_facts:
    subsets: "{{ ascend_fact_subsets | default('all', true) | string | lower | regex_findall('[\\w-]+') }}"
    root: "{{ ascend_root }}"
    host_ip: "{{ ascend_host_ip }}"
    timeout: "{{ ascend_tool_timeout }}"
