---
- name: Set the NPU network
  tags: [npu_network]
  vars: {_ascend_workflow: bringup, _ascend_role: npu_network}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: two_rounds}
