---
# The role _start_check has begun the workflow.
- name: Check the cluster
  tags: [check]
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: two_rounds_after_begin}
