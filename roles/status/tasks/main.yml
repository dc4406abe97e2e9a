---
- name: Show the state of the jobs
  tags: [status]
  vars: {_ascend_workflow: status, _ascend_role: status}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: one_round}
