---
- name: Discover and plan
  ansible.builtin.import_tasks: plan.yml
  vars:
    _ascend_parts: [npu_network, host_tuning, rank_table, cpu_binding, memory_group, launch]

- name: Configure the servers
  ansible.builtin.include_tasks: configure.yml
  when: _ascend_plan.configures

- name: Write
  ansible.builtin.import_tasks: write.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
