---
- name: Bring up the jobs
  # The parts share every task, and the workflow leaves out those that the tags do not select.
  # So the tasks must not carry a tag that --skip-tags names.
  tags:
    - bringup
    - "{{ ['npu_network', 'host_tuning', 'rank_table', 'cpu_binding', 'memory_group', 'launch']
          | difference(ansible_skip_tags) }}"
  vars: {_ascend_workflow: bringup, _ascend_role: bringup}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: four_rounds}
