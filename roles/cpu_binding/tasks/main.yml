---
- name: Do this part of a bring-up
  ansible.builtin.import_role:
    name: npuops.ascend.bringup
    tasks_from: only_files
  vars:
    _ascend_parts: [cpu_binding]
