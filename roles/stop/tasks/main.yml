---
- name: Stop the jobs
  tags: [stop]
  vars: {_ascend_workflow: stop, _ascend_role: stop}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: two_rounds}
