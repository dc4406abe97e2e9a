---
- name: Write the memory groups
  tags: [memory_group]
  vars: {_ascend_workflow: bringup, _ascend_role: memory_group}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: four_rounds}
