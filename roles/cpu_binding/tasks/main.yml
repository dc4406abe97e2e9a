---
- name: Write the CPU bindings
  tags: [cpu_binding]
  vars: {_ascend_workflow: bringup, _ascend_role: cpu_binding}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: four_rounds}
