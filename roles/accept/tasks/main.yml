---
- name: Accept the cluster
  tags: [accept]
  vars: {_ascend_workflow: accept, _ascend_role: accept}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: many_rounds}
