---
- name: Write the rank tables
  tags: [rank_table]
  vars: {_ascend_workflow: bringup, _ascend_role: rank_table}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: four_rounds}
