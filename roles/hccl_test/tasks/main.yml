---
- name: Test the all-reduce
  tags: [hccl_test]
  vars: {_ascend_workflow: hccl_test, _ascend_role: hccl_test}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: two_rounds}
