---
- name: Print the logs of the jobs
  tags: [logs]
  vars: {_ascend_workflow: logs, _ascend_role: logs}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: many_rounds}
