---
- name: Tune the hosts
  tags: [host_tuning]
  vars: {_ascend_workflow: bringup, _ascend_role: host_tuning}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: two_rounds}
