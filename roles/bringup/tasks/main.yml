---
- name: Discover and plan
  ansible.builtin.import_tasks: plan.yml
  vars:
    _ascend_parts: [npu_network, host_tuning, rank_table, cpu_binding, memory_group, launch]

- name: Configure the servers
  ansible.builtin.include_tasks: configure.yml
  when: _ascend_plan.configures
  run_once: "{{ not _ascend_plan.configures | default(true) }}" # noqa: run-once[task]

- name: Write
  ansible.builtin.import_tasks: write.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
