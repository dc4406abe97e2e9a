---
- name: Write the launch files
  tags: [launch]
  vars: {_ascend_workflow: bringup, _ascend_role: launch}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: four_rounds}
