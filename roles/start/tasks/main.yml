---
- name: Start the jobs
  tags: [start]
  vars: {_ascend_workflow: start, _ascend_role: start}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: many_rounds}
