---
- name: Bring up and start the jobs
  tags: [up]
  vars: {_ascend_workflow: up, _ascend_role: up}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: three_rounds_or_more}
