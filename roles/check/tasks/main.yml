---
- name: Discover
  ansible.builtin.import_role:
    name: npuops.ascend.bringup
    tasks_from: survey
  vars:
    _ascend_parts: [npu_network, host_tuning, rank_table, cpu_binding, memory_group, launch]
    _ascend_inspect: true
    _ascend_ask_tls: "{{ ascend_ask_tls }}"

- name: Examine the servers
  npuops.ascend._examine:
    idle: "{{ ascend_idle }}"
    pings: "{{ ascend_pings | string }}"
  register: _ascend_examination
  run_once: true # noqa: run-once[task]

- name: Ping between the NPUs
  npuops.ascend._ping:
    plan: "{{ _ascend_examination.directory }}"
    root: "{{ ascend_root }}"
    timeout: "{{ ascend_tool_timeout }}"

- name: Report
  npuops.ascend._report:
    plan: "{{ _ascend_examination.directory }}"
    output_dir: "{{ ascend_output_dir or 'ascend-out' }}"
    waived_rules: "{{ ascend_waived_rules }}"
  run_once: true # noqa: run-once[task]
