---
- name: Do this part of a bring-up
  ansible.builtin.import_role:
    name: npuops.ascend.bringup
    tasks_from: only_settings
  vars:
    _ascend_parts: [npu_network]
